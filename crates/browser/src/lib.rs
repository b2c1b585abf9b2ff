//! The `browser` capability. Chromium runs inside the caller's sandbox, under its limits and its
//! network rules, and is driven over a pair of pipes. Like all in a sandbox, it is not trusted.
#![forbid(unsafe_code)]

mod action;
mod capture;
mod chromium;
mod devtools;
mod driver;
mod error;
mod input;
mod navigation;
mod outline;
mod snapshot;
mod state;
mod tools;

use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::timeout;
use tollgate_sandbox::Sandbox;
use tollgate_tool::{Arguments, Call, Failure, Reply};

pub use chromium::{Chromium, NotFound};
pub use tools::tools;

use crate::action::Action;
use crate::driver::Driver;
use crate::error::Error;

/// For one action. A page gets half of it to load, and is then used as it stands.
const TIMEOUT: Duration = Duration::from_secs(40);

/// One session's browser. It starts on first use, and again after it or its sandbox has ended.
pub struct Browser {
    chromium: Chromium,
    timeout: Duration,
    /// There is one page to act on, so calls take turns.
    driver: Mutex<Option<Driver>>,
}

impl Browser {
    pub fn new(chromium: Chromium) -> Self {
        Self { chromium, timeout: TIMEOUT, driver: Mutex::default() }
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    pub async fn run(
        &self,
        sandbox: &Sandbox,
        tool: &str,
        arguments: &Arguments,
        call: &Call,
    ) -> Result<Reply, Failure> {
        let action = match Action::read(tool, arguments) {
            Ok(action) => action,
            Err(problem) => return Ok(Reply::error(&problem)),
        };
        let ready = async {
            let mut slot = self.driver.lock().await;
            self.start(&mut slot, sandbox, &action).await.map(|()| slot)
        };
        let mut slot = call.stop.run_until_cancelled(ready).await.ok_or(Failure::Stopped)??;
        let Some(driver) = slot.as_mut() else { return Ok(Reply::error(error::NO_PAGE)) };

        call.start();
        let work = timeout(self.timeout, action.perform(driver, sandbox, call));
        let error = match call.stop.run_until_cancelled(work).await {
            Some(Ok(Ok(reply))) => return Ok(reply),
            Some(Ok(Err(error))) => error,
            Some(Err(_)) => Error::Hung(self.timeout),
            None => Error::Failed(Failure::Stopped),
        };
        // Closing the page is the only sure end of what it was doing. Cookies outlive it.
        if error.spoils_the_page() && (matches!(error, Error::Gone(_)) || !driver.recover().await) {
            driver.kill().await;
            *slot = None;
        }
        error.into_outcome(action.sends_input())
    }

    /// Leaves a browser that answers in `slot`, unless there is none and `action` opens no page.
    async fn start(
        &self,
        slot: &mut Option<Driver>,
        sandbox: &Sandbox,
        action: &Action,
    ) -> Result<(), Failure> {
        if let Some(driver) = slot
            && !driver.catch_up().await
        {
            driver.kill().await;
            *slot = None;
        }
        if slot.is_none() && action.opens_a_page() {
            *slot = Some(Driver::launch(&self.chromium, sandbox, self.timeout / 2).await?);
        }
        Ok(())
    }
}
