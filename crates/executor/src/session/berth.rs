//! Where a session keeps its sandbox: started on first use, and stopped when idle or in the way.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tollgate_catalog::SandboxSettings;
use tollgate_dispatch::Cause;
use tollgate_model::{RunId, Timestamp, WorkspaceId};
use tollgate_sandbox::Sandbox;

use crate::tools::sandboxes::{Fittings, SandboxHost, Seated};

pub(crate) struct Berth {
    pub workspace: WorkspaceId,
    pub created_at: Timestamp,
    live: tokio::sync::Mutex<Option<Live>>,
    /// Mirrors `live`, for those who must not wait for its lock.
    has_sandbox: AtomicBool,
    /// The sandbox may hold work that nobody owns any more, and must not serve another call.
    is_condemned: AtomicBool,
    activity: Mutex<Activity>,
}

struct Live {
    seated: Seated,
    /// Each run's own handle, through which all that it started can be killed.
    scopes: HashMap<RunId, Sandbox>,
}

struct Activity {
    calls: u32,
    last_used: Instant,
}

/// Keeps a berth from being idle.
pub(crate) struct Use(Arc<Berth>);

impl Berth {
    pub fn new(workspace: WorkspaceId) -> Arc<Self> {
        Arc::new(Self {
            workspace,
            created_at: Timestamp::now(),
            live: None.into(),
            has_sandbox: false.into(),
            is_condemned: false.into(),
            activity: Activity { calls: 0, last_used: Instant::now() }.into(),
        })
    }

    pub fn begin_use(self: &Arc<Self>) -> Use {
        self.activity.lock().calls += 1;
        Use(self.clone())
    }

    /// `None` while a call is in flight. Background jobs do not count.
    pub fn idle_for(&self) -> Option<Duration> {
        let activity = self.activity.lock();
        (activity.calls == 0).then(|| activity.last_used.elapsed())
    }

    /// The calls in flight, and when the last one ended.
    pub fn activity(&self) -> (u32, Timestamp) {
        let activity = self.activity.lock();
        (
            activity.calls,
            Timestamp(
                Timestamp::now().0.saturating_sub(activity.last_used.elapsed().as_millis() as u64),
            ),
        )
    }

    pub fn has_sandbox(&self) -> bool {
        self.has_sandbox.load(Ordering::Acquire)
    }

    /// Whether anything runs in the sandbox. In doubt, something does.
    pub async fn may_have_jobs(&self) -> bool {
        let sandbox = self.live.lock().await.as_ref().map(|live| live.seated.sandbox.clone());
        match sandbox.filter(Sandbox::is_alive) {
            Some(sandbox) => {
                !sandbox.status().await.is_ok_and(|status| status.processes.is_empty())
            }
            None => false,
        }
    }

    /// Has the sandbox stopped soon, and in any case before another call gets it.
    pub fn condemn(self: &Arc<Self>) {
        self.is_condemned.store(true, Ordering::Release);
        let berth = self.clone();
        tokio::spawn(async move { berth.stop_if_condemned().await });
    }

    pub async fn stop_if_condemned(&self) {
        let mut live = self.live.lock().await;
        if self.is_condemned.swap(false, Ordering::AcqRel) {
            self.stop(&mut live).await;
        }
    }

    /// Never waits for a call that is starting the sandbox, which may itself be waiting for room.
    pub async fn stop_if_idle(&self) {
        if let Ok(mut live) = self.live.try_lock()
            && self.idle_for().is_some()
        {
            self.stop(&mut live).await;
        }
    }

    /// Returns when every command and background job of the run is dead.
    pub async fn kill_run(&self, run: &RunId) {
        let scope = self.live.lock().await.as_mut().and_then(|live| live.scopes.remove(run));
        if let Some(scope) = scope {
            scope.kill_all().await;
        }
    }

    /// The seat is given up only once the sandbox is gone.
    async fn stop(&self, live: &mut Option<Live>) {
        if let Some(live) = live {
            live.seated.sandbox.stop().await;
        }
        *live = None;
        self.has_sandbox.store(false, Ordering::Release);
    }
}

impl Use {
    pub fn downgrade(&self) -> std::sync::Weak<Berth> {
        Arc::downgrade(&self.0)
    }

    /// The sandbox, as `run` uses it. New limits take a new sandbox, once no other call needs the old one.
    pub async fn sandbox(
        &self,
        host: &SandboxHost,
        settings: &SandboxSettings,
        run: Option<&RunId>,
    ) -> Result<(Sandbox, Arc<Fittings>), Cause> {
        let berth = &self.0;
        let mut live = berth.live.lock().await;
        let is_alone = berth.activity.lock().calls == 1;
        let is_stale = |Live { seated, .. }: &Live| {
            !seated.sandbox.is_alive() || (is_alone && !seated.has_limits(settings))
        };
        if berth.is_condemned.swap(false, Ordering::AcqRel) || live.as_ref().is_some_and(is_stale) {
            berth.stop(&mut live).await;
        }
        let Live { seated, scopes } = match &mut *live {
            Some(live) => live,
            none => none
                .insert(Live { seated: host.open(berth, settings).await?, scopes: HashMap::new() }),
        };
        berth.has_sandbox.store(true, Ordering::Release);
        let sandbox = match run {
            Some(run) => {
                scopes.entry(run.clone()).or_insert_with(|| seated.sandbox.scope()).clone()
            }
            None => seated.sandbox.clone(),
        };
        Ok((sandbox, seated.fittings.clone()))
    }
}

impl Drop for Use {
    fn drop(&mut self) {
        let mut activity = self.0.activity.lock();
        activity.calls -= 1;
        activity.last_used = Instant::now();
    }
}
