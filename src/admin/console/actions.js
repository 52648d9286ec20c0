// What can be done with the selection. Each button takes only the operations that it applies to.
/** @import { Operation } from "./api.js" */
import { fill, find } from "./dom.js";
import { number, stateOf } from "./format.js";
import { parts, perform, readAnew, refreshSoon, review } from "./list.js";
import { askAboutRequests } from "./requests.js";
import { askVerdict } from "./resolve.js";
import { focusList } from "./rows.js";
import { select, selection } from "./selection.js";

const STORED = ["queued", "undelivered"];

/** @type {{verb: string, states: string[], ask: (operations: Operation[]) => Promise<Operation[]>}[]} */
const ACTIONS = [
  { verb: "Resolve", states: ["unknown"], ask: askVerdict },
  { verb: "Redeliver", states: ["undelivered"], ask: (operations) => askAboutRequests(operations, "redeliver") },
  { verb: "Cancel", states: STORED, ask: (operations) => askAboutRequests(operations, "cancel") },
];

const selectWhole = find("select-whole", HTMLButtonElement);

for (const { verb, states, ask } of ACTIONS) {
  const button = find(`${verb.toLowerCase()}-selected`, HTMLButtonElement);
  const chosen = () => [...selection.values()].filter((operation) => states.includes(stateOf(operation)));
  parts.add(() => {
    const count = chosen().length;
    button.hidden = count === 0;
    fill(button, `${verb} ${number(count)}…`);
  });
  button.onclick = async () => {
    select(await ask(chosen()), false);
    refreshSoon();
    if (button.hidden) focusList();
    else button.focus();
  };
}

parts.add(({ filters, found }, { isBusy, isReviewing, rowLimit }) => {
  selectWhole.hidden = isBusy || isReviewing || !STORED.includes(filters.state) || found.size <= rowLimit;
});
selectWhole.onclick = () => perform(async (signal) => review(await readAnew(signal, { isWhole: true })));
