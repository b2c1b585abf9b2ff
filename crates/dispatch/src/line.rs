//! The two-way line between a running call and whoever asked for it.

use std::sync::Arc;

use tokio::sync::SetOnce;
use tollgate_tool::{Listener, NoListener};

use crate::Cause;

/// An order to stop, with its reason. The first order stands.
#[derive(Debug, Clone, Default)]
pub struct Stop(Arc<SetOnce<Cause>>);

impl Stop {
    pub fn order(&self, cause: Cause) {
        let _ = self.0.set(cause);
    }

    pub fn cause(&self) -> Option<&Cause> {
        self.0.get()
    }

    pub async fn ordered(&self) -> Cause {
        self.0.wait().await.clone()
    }
}

#[derive(Clone)]
pub struct Line {
    pub listener: Arc<dyn Listener>,
    pub stop: Stop,
}

impl Default for Line {
    fn default() -> Self {
        Self { listener: Arc::new(NoListener), stop: Stop::default() }
    }
}
