// The console in Chromium, against the node that `tests/e2e/console.rs` has started.

import "./signing-in.mjs";
import "./accounts.mjs";
import "./gateways.mjs";
import "./tools.mjs";
import "./access.mjs";
