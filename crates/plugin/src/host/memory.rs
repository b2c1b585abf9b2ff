//! One limit on all the memories of an instance together.

use wasmtime::{ResourceLimiterAsync, Result};

/// A guest can fill all of its memory in one instruction, so one that grows past this yields, which
/// takes it off the serving thread.
const SERVING_THREAD_BYTES: u64 = 4 << 20;

pub(super) struct Allowance {
    limit: u64,
    used: u64,
    pub(super) refused: bool,
}

impl Allowance {
    pub(super) fn new(limit: u64) -> Self {
        Self { limit, used: 0, refused: false }
    }
}

#[async_trait::async_trait]
impl ResourceLimiterAsync for Allowance {
    async fn memory_growing(
        &mut self,
        from: usize,
        to: usize,
        most: Option<usize>,
    ) -> Result<bool> {
        let wanted = self.used.saturating_add((to - from) as u64);
        if wanted > self.limit || most.is_some_and(|most| to > most) {
            self.refused |= wanted > self.limit;
            return Ok(false);
        }
        if self.used <= SERVING_THREAD_BYTES && wanted > SERVING_THREAD_BYTES {
            tokio::task::yield_now().await;
        }
        self.used = wanted;
        Ok(true)
    }

    /// The engine's pool bounds every table.
    async fn table_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> Result<bool> {
        Ok(true)
    }
}
