//! The ledger through its handle, on the node that has it and from another over gRPC.

mod history;
mod holds;
mod keys;
mod node;
mod restarts;

/// Runs each named test of the module on the local and on the gRPC path.
#[macro_export]
macro_rules! on_both_paths {
    ($($test:ident),* $(,)?) => {
        mod local {
            $(#[tokio::test]
            async fn $test() {
                super::$test(&$crate::node::Node::local().await).await;
            })*
        }
        mod over_grpc {
            $(#[tokio::test]
            async fn $test() {
                super::$test(&$crate::node::Node::remote().await).await;
            })*
        }
    };
}
