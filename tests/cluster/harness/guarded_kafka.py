"""A broker that enforces ACLs, and takes signed tokens and client certificates. Its plain listener may do anything."""

from pathlib import Path
from typing import Any

from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from harness import certificates
from harness.issuer import AUDIENCE, ISSUER, Issuer
from harness.kafka import MECHANISMS, KafkaServer, Listener
from harness.ports import free_address
from harness.waiting import PATIENCE, eventually

OAUTH = "org.apache.kafka.common.security.oauthbearer"

# An operation, the kind of resource, and its name.
Acl = tuple[AclOperation, ResourceType, str]


def least_acls(topic: str, group: str) -> list[Acl]:
    """As docs/logins.md lists them."""
    return [
        (AclOperation.READ, ResourceType.TOPIC, topic),
        (AclOperation.DESCRIBE_CONFIGS, ResourceType.TOPIC, topic),
        (AclOperation.READ, ResourceType.GROUP, group),
    ]


class GuardedKafka(KafkaServer):
    def __init__(self, directory: Path, issuer: Issuer) -> None:
        self.issuer = issuer
        # By the user that each stands for.
        self.client_certificates = {f"CN={name}": certificates.issue(directory / name, name) for name in ("old", "new")}
        trusted = directory / "trusted.pem"
        trusted.write_bytes(b"".join(files.ca.read_bytes() for files in self.client_certificates.values()))
        self.tls_brokers = free_address()
        # Clients are told to reach the second through the first.
        self.gateway, self.behind_gateway = free_address(), free_address()
        settings: dict[str, object] = {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "listener.name.ssl.ssl.client.auth": "required",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": trusted,
            "listener.name.sasl_ssl.sasl.enabled.mechanisms": ",".join([*MECHANISMS, "OAUTHBEARER"]),
            "listener.name.sasl_plaintext.sasl.enabled.mechanisms": "OAUTHBEARER",
            "sasl.oauthbearer.jwks.endpoint.url": issuer.keys_file.as_uri(),
            "sasl.oauthbearer.expected.audience": AUDIENCE,
            "sasl.oauthbearer.expected.issuer": ISSUER,
            "sasl.oauthbearer.clock.skew.seconds": 0,
            # With this set, a connection is closed once its token has expired, unless it has logged in again.
            "connections.max.reauth.ms": 3_600_000,
        }
        for listener in ("sasl_ssl", "sasl_plaintext"):
            prefix = f"listener.name.{listener}.oauthbearer.sasl"
            settings[f"{prefix}.jaas.config"] = f"{OAUTH}.OAuthBearerLoginModule required;"
            settings[f"{prefix}.server.callback.handler.class"] = f"{OAUTH}.OAuthBearerValidatorCallbackHandler"
        listeners = [
            Listener("SSL", self.tls_brokers, self.tls_brokers),
            Listener("SASL_PLAINTEXT", self.behind_gateway, self.gateway),
        ]
        super().__init__(directory, settings, listeners=listeners)
        allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={issuer.keys_file.as_uri()}"
        self._process.command.insert(1, allowed)

    def allow(self, user: str, acls: list[Acl]) -> None:
        """Leaves the user with just these ACLs. One that it keeps is never lacking meanwhile."""
        admin, principal, allow = self.kafka.admin, f"User:{user}", AclPermissionType.ALLOW
        any_name: Any = None
        everything = AclBindingFilter(
            ResourceType.ANY, any_name, ResourcePatternType.ANY, principal, "*", AclOperation.ANY, allow
        )

        def granted() -> set[Acl]:
            bindings = admin.describe_acls(everything).result(PATIENCE)
            return {(binding.operation, binding.restype, binding.name) for binding in bindings}

        before = granted()
        for operation, kind, name in before ^ set(acls):
            fields = (kind, name, ResourcePatternType.LITERAL, principal, "*", operation, allow)
            if (operation, kind, name) in before:
                [changed] = admin.delete_acls([AclBindingFilter(*fields)]).values()
            else:
                [changed] = admin.create_acls([AclBinding(*fields)]).values()
            changed.result(PATIENCE)
        eventually(lambda: granted() == set(acls), "the broker to have the ACLs")
