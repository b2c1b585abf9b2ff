//! The catalog over a real store.

mod bootstrap;
mod following;
mod tools;

use serde_json::{Value, json};
use tempfile::TempDir;
use tollgate_catalog::{Author, Catalog, Error, Owner, Update};
use tollgate_connector::Inspection;
use tollgate_store::Store;
use tollgate_tool::Tool;

const SECRET: &str = "a secret of thirty-two characters or more";

struct Disk {
    store: Store,
    _folder: TempDir,
}

impl Disk {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { store: Store::open(folder.path()).unwrap(), _folder: folder }
    }

    /// Another node on the same store, or the same node after a restart.
    async fn node(&self) -> Catalog {
        self.node_with(SECRET).await.unwrap()
    }

    async fn node_with(&self, secret: &str) -> Result<Catalog, Error> {
        let builtins =
            vec![(name("computer"), vec![tool("view")]), (name("file"), vec![tool("read")])];
        Catalog::open(self.store.documents(), &secret.parse().unwrap(), builtins).await
    }

    /// A node with the account `acme` and its gateway `main`.
    async fn acme(&self, settings: Value) -> Catalog {
        let catalog = self.node().await;
        catalog.write_account(&name("acme"), &put(json!({}))).await.unwrap();
        catalog.write_gateway(&name("acme"), &name("main"), &put(settings)).await.unwrap();
        catalog
    }
}

fn name<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

fn put(fields: Value) -> Update {
    Update::Replace(fields.as_object().unwrap().clone())
}

fn patch(fields: Value) -> Update {
    Update::Merge(fields.as_object().unwrap().clone())
}

fn tool(name: &str) -> Tool {
    Tool::new(serde_json::from_value(json!({"name": name})).unwrap())
}

async fn connect(catalog: &Catalog, connector: &str, tools: Vec<Tool>) {
    let definition = put(
        json!({"kind": "mcp", "url": "http://upstream.test/", "headers": {"X-Key": "hunter2"}}),
    );
    let at = (&Owner::Account(name("acme")), &name(connector));
    let draft = catalog.draft_connector(at, Author::Operator, &definition).await.unwrap();
    catalog.store_connector(draft, Inspection { tools, ..Inspection::default() }).await.unwrap();
}
