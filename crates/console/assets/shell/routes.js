// Every page, and the menu that leads to them.

import { accountPage } from "../pages/account/summary.js";
import { accountsPage } from "../pages/account/list.js";
import { accountSettingsPage } from "../pages/account/settings.js";
import { auditPage } from "../pages/audit.js";
import { callsPage } from "../pages/calls.js";
import { connectorsPage } from "../pages/connectors/list.js";
import { gatewayPage } from "../pages/gateway/detail.js";
import { gatewayEditorPage } from "../pages/gateway/edit.js";
import { gatewaysPage } from "../pages/gateway/list.js";
import { nodesPage } from "../pages/nodes.js";
import { overviewPage } from "../pages/overview.js";
import { planPage, plansPage } from "../pages/plans.js";
import { playgroundPage } from "../pages/playground/page.js";
import { pluginsPage } from "../pages/plugins.js";
import { sessionsPage } from "../pages/sessions.js";

/** @import { Icon } from "../ui/icons.js" */
/** @import { Page } from "./router.js" */
/** @typedef {{ title: string, icon: Icon, path: string, page: Page, operatorOnly?: boolean }} Entry */

/** @type {Entry[]} */
const DEPLOYMENT = [
  { title: "Overview", icon: "overview", path: "/", page: overviewPage },
  { title: "Accounts", icon: "account", path: "/accounts", page: accountsPage },
  { title: "Plans", icon: "plan", path: "/plans", page: plansPage },
  { title: "Shared connectors", icon: "connector", path: "/connectors", page: connectorsPage },
  { title: "Shared plugins", icon: "plugin", path: "/plugins", page: pluginsPage },
  { title: "Sessions", icon: "session", path: "/sessions", page: sessionsPage },
  { title: "Nodes", icon: "node", path: "/nodes", page: nodesPage },
  { title: "Audit log", icon: "audit", path: "/audit", page: auditPage },
];

/** @type {(account: string) => Entry[]} */
const accountEntries = (account) => {
  /** @type {Entry[]} */
  const entries = [
    { title: "Usage", icon: "chart", path: "", page: accountPage },
    { title: "Gateways", icon: "gateway", path: "/gateways", page: gatewaysPage },
    { title: "Connectors", icon: "connector", path: "/connectors", page: connectorsPage },
    { title: "Plugins", icon: "plugin", path: "/plugins", page: pluginsPage },
    { title: "Calls", icon: "calls", path: "/calls", page: callsPage },
    { title: "Playground", icon: "play", path: "/playground", page: playgroundPage },
    {
      title: "Settings",
      icon: "settings",
      path: "/settings",
      page: accountSettingsPage,
      operatorOnly: true,
    },
  ];
  return entries.map((entry) => ({ ...entry, path: `/accounts/${account}${entry.path}` }));
};

/** @type {Record<string, Page>} */
export const ROUTES = {
  ...Object.fromEntries(
    [...DEPLOYMENT, ...accountEntries(":account")].map(({ path, page }) => [path, page]),
  ),
  "/plans/:name": planPage,
  "/accounts/:account/gateways/:name": gatewayPage,
  "/accounts/:account/gateways/:name/edit": gatewayEditorPage,
};

/**
 * This only spares a tenant dead ends. It is the API that decides what a token may do.
 * @param {boolean} operator
 * @param {string} account The one that was last looked at, if any.
 * @returns {{ title: string, entries: Entry[] }[]}
 */
export function menu(operator, account) {
  const own = accountEntries(account).filter((entry) => operator || !entry.operatorOnly);
  return [
    ...(operator ? [{ title: "Deployment", entries: DEPLOYMENT }] : []),
    ...(account ? [{ title: account, entries: own }] : []),
  ];
}
