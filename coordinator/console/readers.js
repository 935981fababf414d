// The settings with which each engine reads a supervisor's table.

import { toast } from "./actions.js";
import { h } from "./dom.js";
import { store } from "./store.js";
import { card } from "./widgets.js";

/** Stands for a token with the `read` role. The reader's own is never shown. */
const TOKEN = "READ_TOKEN";

/**
 * What each engine needs in order to open the files in a table's store.
 * @param {SupervisorStatus["table"]} table
 * @returns {{ duckdb?: string, extra?: string, bundle?: string, pyiceberg: object, spark: object, trino: object }}
 */
function readerStore({ location: directory, s3_endpoint, s3_region }) {
  const account = directory.match(/^(?:abfs|wasb)s?:\/\/[^@/]+@([^./]+)/)?.[1];
  if (account) {
    return {
      duckdb: `TYPE azure, PROVIDER credential_chain, ACCOUNT_NAME '${account}'`,
      extra: "adlfs",
      bundle: "iceberg-azure-bundle",
      pyiceberg: { "adls.account-name": account },
      spark: { "io-impl": "org.apache.iceberg.azure.adlsv2.ADLSFileIO" },
      trino: { "fs.native-azure.enabled": true },
    };
  }
  if (directory.startsWith("gs://")) {
    return {
      duckdb: "TYPE gcs, KEY_ID 'HMAC_KEY_ID', SECRET 'HMAC_SECRET'",
      bundle: "iceberg-gcp-bundle",
      pyiceberg: {},
      spark: { "io-impl": "org.apache.iceberg.gcp.gcs.GCSFileIO" },
      trino: { "fs.native-gcs.enabled": true },
    };
  }
  if (!/^s3[an]?:/.test(directory)) return { pyiceberg: {}, spark: {}, trino: { "fs.hadoop.enabled": true } };
  const region = s3_region ?? "us-east-1";
  const endpoint = s3_endpoint?.replace(/\/+$/, "");
  const [scheme, host] = endpoint?.split("://") ?? [];
  const duckdbEndpoint = endpoint ? `, ENDPOINT '${host}', URL_STYLE 'path', USE_SSL ${scheme === "https"}` : "";
  const byPath = endpoint ? { "s3.endpoint": endpoint, "s3.path-style-access": true } : {};
  return {
    duckdb: `TYPE s3, PROVIDER credential_chain, REGION '${region}'${duckdbEndpoint}`,
    bundle: "iceberg-aws-bundle",
    pyiceberg: { "s3.region": region, ...(endpoint ? { "s3.endpoint": endpoint } : {}) },
    spark: { "io-impl": "org.apache.iceberg.aws.s3.S3FileIO", "client.region": region, ...byPath },
    trino: { "fs.native-s3.enabled": true, "s3.region": region, ...byPath },
  };
}

/** @param {string} text @param {string} quote */
const quoted = (text, quote) => quote + text.replaceAll(quote, quote + quote) + quote;

/**
 * What each engine needs in order to log in to a catalog. Capitals stand for secrets.
 * @param {CatalogLogin} login @param {string} token
 * @returns {{ duckdb: string, iceberg: object, trino: object }}
 */
function readerLogin(login, token) {
  const client = "CLIENT_ID:CLIENT_SECRET";
  switch (login.kind) {
    case "token":
      return { duckdb: `TOKEN '${token}'`, iceberg: { token }, trino: { security: "OAUTH2", "oauth2.token": token } };
    case "oauth2": {
      const { server_uri: server, scope } = login;
      const issuer = `OAUTH2_SERVER_URI ${quoted(server, "'")}, OAUTH2_SCOPE ${quoted(scope, "'")}`;
      return {
        duckdb: `CLIENT_ID 'CLIENT_ID', CLIENT_SECRET 'CLIENT_SECRET', ${issuer}`,
        iceberg: { credential: client, "oauth2-server-uri": server, scope },
        trino: { security: "OAUTH2", "oauth2.credential": client, "oauth2.server-uri": server, "oauth2.scope": scope },
      };
    }
    case "sigv4":
      return {
        duckdb: "AUTHORIZATION_TYPE 'sigv4'",
        iceberg: {
          "rest.sigv4-enabled": "true",
          "rest.signing-region": login.region,
          "rest.signing-name": login.service,
        },
        trino: { security: "SIGV4", "signing-name": login.service },
      };
    default:
      return { duckdb: "AUTHORIZATION_TYPE 'none'", iceberg: {}, trino: {} };
  }
}

/**
 * All that the engines are told about a table.
 * @typedef {object} Access
 * @property {SupervisorStatus["table"]} table
 * @property {string} uri Of its catalog.
 * @property {{ warehouse?: string }} warehouse The catalog's property, if it has one.
 * @property {ReturnType<typeof readerLogin>} login
 * @property {ReturnType<typeof readerStore>} files
 */

/** Stoplog's own namespaces need no quotes. @param {string} name @param {string} quote */
const quotedNamespace = (name, quote) => (/^stoplog(_dead_letters)?$/.test(name) ? name : quoted(name, quote));

/** @param {Identifier} identifier */
const inSql = ({ namespace, name }) => `lake.${quotedNamespace(namespace.join("."), '"')}.${quoted(name, '"')}`;

/** @param {Identifier} identifier */
const isNested = ({ namespace }) => namespace.length > 1;

/** The lines of a Java properties file. @param {string} prefix @param {object} properties */
const javaProperties = (prefix, properties) =>
  Object.entries(properties).map(([key, value]) => `${prefix}${key}=${String(value).replaceAll("\\", "\\\\")}`);

/** @param {Access} access */
function duckdbLines({ table, uri, warehouse, login, files }) {
  const nested = isNested(table.identifier) ? ", SUPPORT_NESTED_NAMESPACES true" : "";
  const options = `TYPE iceberg, ENDPOINT ${quoted(uri, "'")}, ${login.duckdb}${nested}`;
  return [
    files.duckdb && `CREATE SECRET (${files.duckdb});`,
    `ATTACH ${quoted(warehouse.warehouse ?? "", "'")} AS lake (${options});`,
    `SELECT * FROM ${inSql(table.identifier)};  -- dead letters: ${inSql(table.dead_letters_identifier)}`,
    !table.catalog && `SELECT * FROM iceberg_scan(${quoted(table.location, "'")});  -- also while Stoplog is down`,
  ];
}

/** @param {Access} access */
function pyicebergLines({ table, uri, warehouse, login, files }) {
  const { namespace, name } = table.identifier;
  const properties = { uri, ...warehouse, ...login.iceberg, ...files.pyiceberg };
  const entries = Object.entries(properties).map(([key, value]) => `"${key}": ${JSON.stringify(value)}`);
  const parts = [...namespace, name].map((part) => JSON.stringify(part));
  const needs = files.extra ? `  # needs pyiceberg[${files.extra}]` : "";
  return [
    `from pyiceberg.catalog import load_catalog${needs}`,
    `catalog = load_catalog("lake", **{${entries.join(", ")}})`,
    `table = catalog.load_table((${parts.join(", ")}))`,
  ];
}

/** @param {Access} access */
function sparkLines({ table, uri, warehouse, login, files }) {
  const { namespace, name } = table.identifier;
  const sparkUri = table.catalog ? uri : `${uri}/spark`;
  const properties = { type: "rest", uri: sparkUri, ...warehouse, ...login.iceberg, ...files.spark };
  const levels = namespace.map((level) => quotedNamespace(level, "`"));
  const bundle = files.bundle ? ` and ${files.bundle}` : "";
  return [
    `# spark.jars.packages needs org.apache.iceberg's iceberg-spark-runtime${bundle}`,
    "spark.sql.catalog.lake=org.apache.iceberg.spark.SparkCatalog",
    ...javaProperties("spark.sql.catalog.lake.", properties),
    `# SELECT * FROM lake.${levels.join(".")}.${quoted(name, "`")}`,
  ];
}

/** @param {Access} access */
function trinoLines({ table, uri, warehouse, login, files }) {
  const nested = isNested(table.identifier) ? { "nested-namespace-enabled": true } : {};
  return [
    "connector.name=iceberg",
    "iceberg.catalog.type=rest",
    ...javaProperties("iceberg.rest-catalog.", { uri, ...warehouse, ...nested, ...login.trino }),
    ...javaProperties("", files.trino),
    `# SELECT * FROM ${inSql(table.identifier)}`,
  ];
}

/** The same settings as `stoplog status NAME` prints. @param {SupervisorStatus} supervisor */
function snippets({ table }) {
  const { catalog } = table;
  if (catalog && !(catalog.uri && table.location)) return {};
  const uri = catalog?.uri ?? new URL("iceberg", location.href).href;
  const warehouse = catalog?.warehouse ? { warehouse: catalog.warehouse } : {};
  const login = catalog
    ? readerLogin(catalog.login, "CATALOG_TOKEN")
    : readerLogin({ kind: store.session?.secured ? "token" : "none" }, TOKEN);
  const access = { table, uri, warehouse, login, files: readerStore(table) };
  return {
    DuckDB: duckdbLines(access),
    PyIceberg: pyicebergLines(access),
    "Spark, in spark-defaults.conf": sparkLines(access),
    "Trino, in etc/catalog/lake.properties": trinoLines(access),
  };
}

/** @param {SupervisorStatus} supervisor */
export function queries(supervisor) {
  return Object.entries(snippets(supervisor)).map(([engine, lines]) => {
    const text = lines.filter(Boolean).join("\n");
    const onclick = () => navigator.clipboard.writeText(text).then(() => toast("good", "Copied"));
    // Browsers give the clipboard only to HTTPS and loopback.
    return card(engine, isSecureContext && h("button.small", { onclick }, "Copy"), h("pre.body", {}, text));
  });
}
