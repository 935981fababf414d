// Makes a supervisor from choices on a page, trying each on the topic's real records.

/** @import { Choices } from "./choices.js" */
import { get, Refusal, send } from "./api.js";
import { brokersOf, noChoices, sourceOf, specOf, tableChoices } from "./choices.js";
import { h } from "./dom.js";
import { Draft } from "./drafts.js";
import { editAsText } from "./editor.js";
import { PLACE_COLUMNS, previewCard } from "./preview.js";
import { Question } from "./question.js";
import { Applying } from "./review.js";
import { connectionForm, topicForm } from "./source-form.js";
import { store } from "./store.js";
import { columnForm, tableForm } from "./table-form.js";
import { empty, heading, supervisorHref } from "./widgets.js";

/** The columns that stand for no field of a record. */
const ADDED_COLUMNS = [...PLACE_COLUMNS, "_rescued", "_op", "_key", "_value"];

/** @returns {View} */
export function wizard() {
  /** @type {Draft<Choices>} */
  const draft = new Draft("new supervisor");
  const choices = draft.read() ?? noChoices();
  const applying = new Applying();
  /** @type {{ connections: ConnectionStatus[], catalogs: { name: string }[] } | null} */
  let configured = null;
  /** @type {Question<string[]>} */
  const topics = new Question("v1/topics/list");
  /** The topic as it comes, and as the choices shape it. @type {Question<Preview>[]} */
  const [plain, shaped] = [new Question("v1/specs/preview"), new Question("v1/specs/preview")];

  const fields = () => (plain.value?.columns ?? []).filter(({ name }) => !ADDED_COLUMNS.includes(name));
  const spec = () => specOf(choices, fields());
  const hasBrokers = () => Boolean(choices.connection || choices.brokers);

  /** @param {Partial<Choices>} change */
  function choose(change) {
    if (change.topic) Object.assign(choices, tableChoices(change.topic));
    if ("topic" in change) for (const question of [topics, plain, shaped]) question.forget();
    draft.keep(Object.assign(choices, change));
    applying.refusal = null;
    store.redraw();
    tryChoices();
  }

  async function tryChoices() {
    if (!store.session?.admin || !hasBrokers()) return;
    if (!choices.topic) return topics.ask(brokersOf(choices));
    await plain.ask({ name: "preview", source: sourceOf(choices) });
    if (!plain.isLoading && choices.topic) await shaped.ask(spec());
  }

  async function load() {
    if (!configured) {
      const [connections, catalogs] = await Promise.all([get("v1/connections"), get("v1/catalogs")]);
      configured = { connections, catalogs };
      if (!hasBrokers()) choices.connection = connections[0]?.name ?? "";
    }
    tryChoices();
  }

  async function apply() {
    // Version 0 refuses a name that is taken, so that no other supervisor is changed.
    const name = await applying.run(JSON.stringify(spec()), { name: choices.name, version: 0 });
    if (!name) return;
    draft.discard();
    location.assign(supervisorHref(name, "rows"));
  }

  async function toText() {
    try {
      editAsText((await send("POST", "v1/specs/parse", JSON.stringify(spec()))).toml);
    } catch (error) {
      applying.refusal = Refusal.of(error);
      store.redraw();
    }
  }

  const topicStep = topicForm(choose);

  function render() {
    const top = heading(
      "New supervisor",
      "A supervisor copies a topic into a table. Nothing changes until you apply it.",
    );
    if (!store.session?.admin) return [top, empty("This needs an admin token.")];
    if (!configured) return [top, empty("Loading…")];
    const hasTopic = choices.topic !== "";
    const buttons = [h("button", { onclick: toText }, "Edit as text"), applying.button(apply)];
    const steps = [
      connectionForm(choices, choose, configured.connections),
      hasBrokers() && topicStep(choices, topics),
      hasTopic && [
        plain.value && columnForm(choices, choose, fields()),
        tableForm(choices, choose, fields(), configured.catalogs),
        applying.problem(),
        h("div.row.end", { "data-key": "buttons" }, buttons),
      ],
    ];
    return [top, h("div.pair.tops", {}, h("div.stack", {}, steps), hasTopic && previewCard(shaped))];
  }
  return { title: "New supervisor", load, render };
}
