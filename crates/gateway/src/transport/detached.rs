//! Work that does not belong to the connection that asked for it.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use tokio_util::task::TaskTracker;

/// A future that runs to its end even if its owner goes away. It is polled in place, which spares
/// the usual call a task and two wake-ups, and becomes a task only when it is dropped unfinished.
pub(crate) struct Detached<'a, T: Send + 'static> {
    work: Option<BoxFuture<'static, T>>,
    tasks: &'a TaskTracker,
}

impl<'a, T: Send + 'static> Detached<'a, T> {
    pub fn new(work: BoxFuture<'static, T>, tasks: &'a TaskTracker) -> Self {
        Self { work: Some(work), tasks }
    }

    /// Moves the work to a task now, and hands its result to `then`.
    pub fn finish_with(mut self, then: impl FnOnce(T) + Send + 'static) {
        if let Some(work) = self.work.take() {
            self.tasks.spawn(async move { then(work.await) });
        }
    }
}

impl<T: Send + 'static> Future for Detached<'_, T> {
    type Output = T;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<T> {
        // Taken out while it runs, so that work which panics is dropped and not polled again.
        let mut work = self.work.take().expect("not polled after its end");
        let polled = work.as_mut().poll(context);
        if polled.is_pending() {
            self.work = Some(work);
        }
        polled
    }
}

impl<T: Send + 'static> Drop for Detached<'_, T> {
    fn drop(&mut self) {
        if let Some(work) = self.work.take() {
            self.tasks.spawn(work);
        }
    }
}
