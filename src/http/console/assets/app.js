// Shows the page that the address names.

import { get } from "./api.js";
import { element, fill } from "./dom.js";
import { groupPage } from "./pages/group.js";
import { groupsPage } from "./pages/groups.js";
import { overviewPage } from "./pages/overview.js";
import { topicPage } from "./pages/topic.js";
import { topicsPage } from "./pages/topics.js";
import { View } from "./view.js";
import { card, heading, message } from "./widgets.js";

/** @type {View | undefined} */
let view;

function show() {
  view?.end();
  view = new View(location.hash);
  view.addEventListener("refresh", showSession);
  const [section = "", name] = view.path;
  for (const entry of document.querySelectorAll("aside nav a")) {
    entry.ariaCurrent = entry.dataset.section === section ? "page" : null;
  }
  fill(document.querySelector("main"), page(section, name));
  scrollTo(0, 0);
}

/**
 * @param {string} section
 * @param {string | undefined} name
 */
function page(section, name) {
  switch (section) {
    case "":
      return overviewPage(view);
    case "topics":
      return name ? topicPage(view, name) : topicsPage(view);
    case "groups":
      return name ? groupPage(view, name) : groupsPage(view);
    default:
      return [heading("Not found"), card(null, message("No such page", "Check the address."))];
  }
}

async function showSession() {
  // The page itself says why a request fails.
  const session = await get("console/api/session").catch(() => null);
  const lines = session && [
    element("strong", {}, session.principal),
    `ringwake ${session.version}`,
  ];
  fill(document.querySelector("#session"), lines);
}

addEventListener("hashchange", show);
show();
showSession();
