// The last steps to a new supervisor: its columns, and what kind of table it has.

/** @import { Choices, Choose, Computed, FieldChoice } from "./choices.js" */
import { choiceFor, columnName } from "./choices.js";
import { h } from "./dom.js";
import { card, checkBox, empty, labelled, select, table, textBox } from "./widgets.js";

const TYPES = ["string", "long", "int", "double", "decimal(38,9)", "boolean", "date", "timestamp", "uuid", "json"];
const TRANSFORMS = Object.entries({
  hour: "Its hour",
  day: "Its day",
  month: "Its month",
  year: "Its year",
  value: "Its value",
  bucket: "One of 16 buckets",
});

/** @param {Choices} choices @param {Choose} choose @param {SampledColumn} field */
function fieldCells(choices, choose, { name: field, type: inferred }) {
  const chosen = choiceFor(choices, field);
  const others = choices.fields.filter(([name]) => name !== field);
  /** @param {FieldChoice} change @returns {Choices["fields"]} */
  const changed = (change) => [...others, [field, { ...chosen, ...change }]];
  const otherKeys = choices.key.filter((name) => name !== field);
  const keep = checkBox(`Keep ${field}`, !chosen.isDropped, (isKept) => {
    const partitionColumn = choices.partitionColumn === field ? "" : choices.partitionColumn;
    choose({ fields: changed({ isDropped: !isKept }), key: otherKeys, partitionColumn });
  });
  const title = h("span.mono.clipped", { title: field }, field);
  if (chosen.isDropped) return [keep, title, h("span.muted", {}, "stored nowhere"), null, null];
  const types = [["", inferred], ...TYPES.filter((type) => type !== inferred).map((type) => [type])];
  const setKey = (/** @type {boolean} */ isKey) => choose({ key: isKey ? [...otherKeys, field] : otherKeys });
  return [
    keep,
    title,
    textBox(`Name of ${field}`, chosen.name ?? "", field, (name) => choose({ fields: changed({ name }) })),
    select(`Type of ${field}`, chosen.type ?? "", types, (type) => choose({ fields: changed({ type }) })),
    checkBox(`Key by ${field}`, choices.key.includes(field), setKey),
  ];
}

/** @param {Choices} choices @param {Choose} choose */
function computedColumns({ computed }, choose) {
  const types = TYPES.filter((type) => type !== "json").map((type) => [type]);
  return computed.map((column, at) => {
    /** @param {Partial<Computed>} change */
    const set = (change) => choose({ computed: computed.with(at, { ...column, ...change }) });
    return h(
      "div.body.row.ruled.computed",
      {},
      textBox("Computed column", column.name, "name", (name) => set({ name })),
      select("Its type", column.type, types, (type) => set({ type })),
      textBox("Expression", column.expr, "sha256(lower(email))", (expr) => set({ expr })),
      h("button.small", { onclick: () => choose({ computed: computed.toSpliced(at, 1) }) }, "Remove"),
    );
  });
}

/** @param {Choices} choices @param {Choose} choose @param {SampledColumn[]} fields */
export function columnForm(choices, choose, fields) {
  const onclick = () => choose({ computed: [...choices.computed, { name: "", type: "string", expr: "" }] });
  const cells = (/** @type {SampledColumn} */ field) => fieldCells(choices, choose, field);
  const rows = fields.length
    ? table(["Keep", "Field", "Column", "Type", "Key"], fields, cells, ({ name }) => name)
    : empty("No field has been seen. Each gets a column when it first appears.");
  const hint = h("p.body.muted.ruled", {}, "With a key, the table holds only the last record of each key.");
  const add = h("button.small", { onclick }, "Add a computed column");
  return card("3. Columns", add, rows, computedColumns(choices, choose), hint);
}

/** @param {Choices} choices @param {Choose} choose @param {SampledColumn[]} fields @param {{ name: string }[]} catalogs */
export function tableForm(choices, choose, fields, catalogs) {
  const kept = fields.filter(({ name }) => !choiceFor(choices, name).isDropped);
  const columns = [
    ["", "Nothing"],
    ["_timestamp", "The Kafka timestamp"],
    ...kept.map(({ name }) => [name, columnName(choices, name)]),
  ];
  const catalogOptions = [["", "Stoplog's own"], ...catalogs.map(({ name }) => [name])];
  /** @param {string} label @param {keyof Choices} key @param {string} example */
  const text = (label, key, example) =>
    labelled(textBox(label, String(choices[key]), example, (value) => choose({ [key]: value })));
  /** @param {string} label @param {keyof Choices} key @param {string[][]} options */
  const list = (label, key, options) =>
    labelled(select(label, String(choices[key]), options, (value) => choose({ [key]: value })));
  const form = h(
    "div.body.form",
    {},
    text("Name", "name", "orders"),
    text("Keep only rows where", "where", "status <> 'test' and total > 0"),
    list("Partition by", "partitionColumn", columns),
    choices.partitionColumn !== "" && list("A partition for", "partitionTransform", TRANSFORMS),
    catalogs.length > 0 && list("Catalog", "catalog", catalogOptions),
    text("Namespace and table", "identifier", `stoplog.${choices.name}`),
  );
  return card("4. Table", null, form);
}
