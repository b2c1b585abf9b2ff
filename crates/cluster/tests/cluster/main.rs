//! Several nodes in one process, each on a thread of its own, on one real database.

mod membership;
mod node;
mod sessions;
mod shards;
