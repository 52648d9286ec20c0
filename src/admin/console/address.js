// The address bar and the Back button.

/** A proxy may refuse a longer address, so a long search stays with the tab. */
const MAX_QUERY = 2000;
const LONG_SEARCH = "oncegate-search";
const BACK_TIMEOUT = 1000;

/**
 * @param {Record<string, string>} values Those that are empty are left out.
 * @returns {void}
 */
export function writeQuery(values) {
  const query = new URLSearchParams(Object.entries(values).filter(([, value]) => value));
  sessionStorage.removeItem(LONG_SEARCH);
  if (String(query).length > MAX_QUERY) {
    try {
      sessionStorage.setItem(LONG_SEARCH, query.get("search") ?? "");
    } catch {
      // It does not fit there either, so a reload asks for it again.
    }
    query.delete("search");
    query.set("pasted", "true");
  }
  history.replaceState(null, "", `${location.pathname}${query.size ? "?" : ""}${query}${location.hash}`);
}

/** @returns {URLSearchParams} It has `pasted` if the search that it stood for is not in this tab. */
export function readQuery() {
  const [query, search] = [new URLSearchParams(location.search), sessionStorage.getItem(LONG_SEARCH)];
  if (query.has("pasted") && search) {
    query.delete("pasted");
    query.set("search", search);
  }
  return query;
}

/**
 * Gives a dialog an entry in the history, so that Back closes it and stays on the page.
 * @param {HTMLDialogElement} dialog
 * @returns {Promise<void>} Once it has closed.
 */
export async function showUntilClosed(dialog) {
  let hasLeft = false;
  const leave = () => {
    hasLeft = true;
    dialog.close();
  };
  history.pushState(null, "");
  addEventListener("popstate", leave);
  dialog.showModal();
  await new Promise((closed) => dialog.addEventListener("close", closed, { once: true }));
  removeEventListener("popstate", leave);
  if (hasLeft) return;
  await new Promise((done) => {
    addEventListener("popstate", done, { once: true });
    setTimeout(done, BACK_TIMEOUT);
    history.back();
  });
}
