//! What every kind of store must do.

mod behaviour;
mod database;
mod folder;

/// Runs each named test of `behaviour` on each kind of store.
macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        mod on_sled {
            $(#[tokio::test]
            async fn $test() {
                let folder = tempfile::tempdir().unwrap();
                crate::behaviour::$test(tollgate_store::Store::open(folder.path()).unwrap()).await;
            })*
        }
        mod on_postgres {
            $(#[tokio::test]
            async fn $test() {
                let postgres = tollgate_test_postgres::Postgres::shared();
                crate::behaviour::$test(tollgate_store::Store::connect(&postgres.new_database()).await.unwrap()).await;
            })*
        }
    };
}

on_every_store!(
    documents_are_scanned_by_space_prefix_and_page,
    a_failed_condition_writes_nothing,
    one_of_many_racing_creators_wins,
    large_values_are_replaced_and_deleted_whole,
    a_follower_hears_of_puts_and_deletes,
    journal_rows_are_read_by_key_and_by_range,
    a_backup_is_one_moment_of_a_store_in_use,
    a_restore_refuses_what_is_not_a_whole_backup,
);
