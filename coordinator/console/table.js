// A supervisor's table: its columns, its dead letters, and how to query it.

import { askingButton, toast } from "./actions.js";
import { supervisorPath } from "./api.js";
import { h } from "./dom.js";
import { bytes, count, moment, plural } from "./format.js";
import { store } from "./store.js";
import { badge, card, empty, table } from "./widgets.js";

/** Stands for a token with the `read` role. The reader's own is never shown. */
const TOKEN = "READ_TOKEN";

/** @param {SupervisorStatus} supervisor */
export function schema({ columns }) {
  const rows = table(["Column", "Type"], columns, ({ name, type }) => [
    h("span.name.prose", {}, name),
    h("span.mono.prose", {}, type),
  ]);
  return card("Schema", plural(columns.length, "column"), rows);
}

/** @param {SupervisorStatus} supervisor @param {DeadLetter[] | null} letters */
export function deadLetters({ name, dead_letters, retrying_dead_letters }, letters) {
  if (!letters?.length) return card("Dead letters", null, empty(letters ? "Every record has decoded." : "Loading…"));
  const retry = askingButton(
    "Retry",
    `Decode ${plural(dead_letters, "dead letter")} again?`,
    "Those that fit the current spec become rows of the table. The rest stay dead letters.",
    [{ label: "Retry", path: `${supervisorPath(name)}/dead-letters/retry`, done: "The retry is under way" }],
    "small",
  );
  const rows = table(["#Partition", "#Offset", "Time", "Reason and record", "#Size"], letters, (letter) => [
    letter.partition,
    letter.offset,
    moment(letter.timestamp),
    [h("div.prose", {}, letter.reason), h("pre.record", {}, letter.value)],
    bytes(letter.bytes),
  ]);
  const aside = [
    `the latest ${count(letters.length)} of ${count(dead_letters)}`,
    retrying_dead_letters ? badge("retrying", "busy") : retry,
  ];
  return card("Dead letters", aside, rows);
}

/** The same settings as `stoplog status NAME` prints. @param {SupervisorStatus} supervisor */
function snippets({ name, table: { location: directory, s3_endpoint, s3_region } }) {
  const uri = new URL("iceberg", location.href).href;
  const [secured, s3] = [store.session?.secured, directory.startsWith("s3://")];
  const region = s3_region ?? "us-east-1";
  const endpoint = s3 ? s3_endpoint?.replace(/\/+$/, "") : undefined;
  const [scheme, host] = endpoint?.split("://") ?? [];
  const duckdbEndpoint = endpoint ? `, ENDPOINT '${host}', URL_STYLE 'path', USE_SSL ${scheme === "https"}` : "";
  const pythonProperties = [
    `"uri": "${uri}"`,
    secured && `"token": "${TOKEN}"`,
    s3 && `"s3.region": "${region}"`,
    endpoint && `"s3.endpoint": "${endpoint}"`,
  ];
  return {
    DuckDB: [
      s3 && `CREATE SECRET (TYPE s3, PROVIDER credential_chain, REGION '${region}'${duckdbEndpoint});`,
      `ATTACH '' AS lake (TYPE iceberg, ENDPOINT '${uri}', ${secured ? `TOKEN '${TOKEN}'` : "AUTHORIZATION_TYPE 'none'"});`,
      `SELECT * FROM lake.stoplog."${name}";  -- dead letters: lake.stoplog_dead_letters."${name}"`,
      `SELECT * FROM iceberg_scan('${directory.replaceAll("'", "''")}');  -- also while Stoplog is down`,
    ],
    PyIceberg: [
      "from pyiceberg.catalog import load_catalog",
      `catalog = load_catalog("lake", **{${pythonProperties.filter(Boolean).join(", ")}})`,
      `table = catalog.load_table(("stoplog", "${name}"))`,
    ],
    "Spark, in spark-defaults.conf": [
      `# spark.jars.packages needs org.apache.iceberg's iceberg-spark-runtime${s3 ? " and iceberg-aws-bundle" : ""}`,
      "spark.sql.catalog.lake=org.apache.iceberg.spark.SparkCatalog",
      "spark.sql.catalog.lake.type=rest",
      `spark.sql.catalog.lake.uri=${uri}/spark`,
      secured && `spark.sql.catalog.lake.token=${TOKEN}`,
      s3 && "spark.sql.catalog.lake.io-impl=org.apache.iceberg.aws.s3.S3FileIO",
      s3 && `spark.sql.catalog.lake.client.region=${region}`,
      endpoint && `spark.sql.catalog.lake.s3.endpoint=${endpoint}`,
      endpoint && "spark.sql.catalog.lake.s3.path-style-access=true",
      `# SELECT * FROM lake.stoplog.\`${name}\``,
    ],
    "Trino, in etc/catalog/lake.properties": [
      "connector.name=iceberg",
      "iceberg.catalog.type=rest",
      `iceberg.rest-catalog.uri=${uri}`,
      secured && "iceberg.rest-catalog.security=OAUTH2",
      secured && `iceberg.rest-catalog.oauth2.token=${TOKEN}`,
      s3 ? "fs.native-s3.enabled=true" : "fs.hadoop.enabled=true",
      s3 && `s3.region=${region}`,
      endpoint && `s3.endpoint=${endpoint}`,
      endpoint && "s3.path-style-access=true",
      `# SELECT * FROM lake.stoplog."${name}"`,
    ],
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
