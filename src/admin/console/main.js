// Signing in, and keeping the page current.

/** @import { Overview } from "./api.js" */
import "./actions.js";
import * as api from "./api.js";
import { followAddress, refreshDetail } from "./detail.js";
import { fill, find } from "./dom.js";
import "./download.js";
import "./groups.js";
import { showHealth, showSilence } from "./health.js";
import { followOverview, startList } from "./list.js";
import "./matching.js";
import { showOverview } from "./overview.js";
import { followQueues } from "./queues.js";

const POLL = 2000;

const page = find("console", HTMLElement);
const signIn = find("sign-in", HTMLFormElement);
const token = find("token", HTMLInputElement);

/** @returns {Promise<Overview>} Once the top of the page shows it. */
async function showTop() {
  const [overview, queues] = await Promise.all([api.overview(), api.queues()]);
  showHealth(overview, queues);
  showOverview(overview);
  void followQueues(overview, queues);
  return overview;
}

/** @returns {Promise<void>} */
async function enter() {
  const overview = await showTop().catch(api.problemOf);
  if (overview instanceof api.Problem) {
    if (overview.status !== 401) askForToken(overview.message);
    return;
  }
  signIn.reset();
  signIn.hidden = true;
  page.hidden = false;
  await Promise.all([startList(overview), followAddress()]);
}

/**
 * @param {string} [why]
 * @returns {void}
 */
function askForToken(why) {
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
  page.hidden = true;
  signIn.hidden = false;
  fill("sign-in-error", ...(why ? [why] : []));
  token.focus();
  token.select();
}

/** @returns {Promise<void>} */
async function poll() {
  if (!page.hidden && !document.hidden) {
    // Neither this nor the list is awaited, so that a slow store does not hold up the header.
    void refreshDetail();
    await showTop().then((overview) => void followOverview(overview), showSilence);
  }
  setTimeout(poll, POLL);
}

api.session.addEventListener("refused", () => {
  api.setToken("");
  askForToken("The gateway does not accept this token.");
});
signIn.addEventListener("submit", (event) => {
  event.preventDefault();
  api.setToken(token.value.trim());
  void enter();
});
find("sign-out", HTMLButtonElement).onclick = () => {
  sessionStorage.clear();
  // The address may hold a customer's key.
  history.replaceState(null, "", location.pathname);
  location.reload();
};

if (api.hasToken()) void enter();
else askForToken();
setTimeout(poll, POLL);
