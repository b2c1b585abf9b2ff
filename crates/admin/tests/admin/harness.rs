//! A node's admin API, and a client that holds every reply to the API's own description.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use http::{HeaderMap, Request};
use serde_json::{Value, json};
use tempfile::TempDir;
use tollgate_admin::Admin;
use tollgate_catalog::Catalog;
use tollgate_cluster::Supervisor;
use tollgate_ledger::{Admission, Call, HoldRequest, Ledger, Limits, Settings};
use tollgate_model::{CallId, CallOutcome, Credits};
use tollgate_store::Store;
use tower::ServiceExt;

use crate::workers::Workers;

pub const OPERATOR: &str = "the admin token, which is long enough";

pub fn name<T: std::str::FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub json: Value,
}

pub async fn send(router: &Router, request: Request<Body>) -> Answer {
    let (head, body) = router.clone().oneshot(request).await.unwrap().into_parts();
    let text =
        String::from_utf8(axum::body::to_bytes(body, usize::MAX).await.unwrap().into()).unwrap();
    Answer {
        status: head.status.as_u16(),
        headers: head.headers,
        json: serde_json::from_str(&text).unwrap_or_default(),
        text,
    }
}

/// Serves `router` on loopback for the rest of the test, and gives its address.
pub async fn serve(router: Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(async { axum::serve(listener, router).await });
    address
}

pub struct Api {
    pub admin: Admin,
    pub router: Router,
    pub catalog: Catalog,
    pub ledger: Ledger,
    pub store: Store,
    pub workers: Arc<Workers>,
    _root: Supervisor,
    _folder: TempDir,
}

impl Api {
    pub async fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (store, root) = (Store::open(folder.path()).unwrap(), Supervisor::start().await);
        let catalog = Catalog::open(store.documents(), &name(OPERATOR), Vec::new()).await.unwrap();
        let ledger = Ledger::start(&root, store.journal(), Settings::default()).await.unwrap();
        let workers = Arc::new(Workers::default());
        let admin = Admin::new(catalog.clone(), ledger.clone(), workers.clone(), OPERATOR);
        Self {
            router: admin.router(),
            admin,
            catalog,
            ledger,
            store,
            workers,
            _root: root,
            _folder: folder,
        }
    }

    /// With the account `acme`, its 100 credits and its gateway `main`.
    pub async fn acme() -> Self {
        let api = Self::empty().await;
        api.ok("PUT /v1/accounts/acme", json!({})).await;
        api.ok("POST /v1/accounts/acme/credits", json!({"amount": 100})).await;
        api.ok("PUT /v1/accounts/acme/gateways/main", json!({})).await;
        api
    }

    /// `line` is a method and a path. A JSON string is sent as its text, and null as no body.
    pub async fn send(
        &self,
        token: &str,
        line: &str,
        headers: &[(&str, &str)],
        body: Value,
    ) -> Answer {
        let (method, path) = line.split_once(' ').unwrap();
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header("authorization", format!("Bearer {token}"));
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let body = match body {
            Value::Null => String::new(),
            Value::String(text) => text,
            json => json.to_string(),
        };
        let answer = send(&self.router, request.body(body.into()).unwrap()).await;
        crate::description::check_reply(&self.router, method, path, &answer).await;
        answer
    }

    pub async fn ok_as(&self, token: &str, line: &str, body: Value) -> Value {
        let answer = self.send(token, line, &[], body).await;
        assert!(answer.status < 300, "{line}: {}", answer.text);
        answer.json
    }

    pub async fn ok(&self, line: &str, body: Value) -> Value {
        self.ok_as(OPERATOR, line, body).await
    }

    pub async fn get(&self, path: &str) -> Value {
        self.ok(&format!("GET {path}"), Value::Null).await
    }

    pub async fn refused_as(
        &self,
        token: &str,
        line: &str,
        body: Value,
        status: u16,
        naming: &str,
    ) {
        let answer = self.send(token, line, &[], body).await;
        assert_eq!(answer.status, status, "{line}: {}", answer.text);
        assert!(
            answer.json["detail"].as_str().unwrap().contains(naming),
            "{line}: {}",
            answer.text
        );
    }

    pub async fn refused(&self, line: &str, body: Value, status: u16, naming: &str) {
        self.refused_as(OPERATOR, line, body, status, naming).await;
    }

    /// One field of every item of a list, read two at a time.
    pub async fn column(&self, path: &str, field: &str) -> Vec<Value> {
        let (mut values, mut cursor) = (Vec::new(), Some(String::new()));
        while let Some(after) = cursor {
            let page = self.get(&format!("{path}?limit=2&cursor={after}")).await;
            values.extend(page["items"].as_array().unwrap().iter().map(|item| item[field].clone()));
            cursor = page["next_cursor"].as_str().map(String::from);
        }
        values
    }

    pub async fn tenant(&self) -> String {
        self.ok("POST /v1/accounts/acme/tokens", json!({})).await["token"].as_str().unwrap().into()
    }

    /// Charges `acme` for a call, as a gateway and an executor would.
    pub async fn charge(&self, caller: &str, cost: u64, limits: Limits) -> CallId {
        let (id, cost) = (CallId::mint(), Credits(cost));
        let call = Call {
            id,
            gateway: name("main"),
            key: None,
            caller: name(caller),
            tool: "view".into(),
            node: name("n1"),
            trace_id: None,
        };
        let request = HoldRequest {
            account: name("acme"),
            call,
            limits,
            run: None,
            minimum: cost,
            wanted: cost,
            read_only: false,
            claim: None,
        };
        let Ok(Admission::Granted(hold)) = self.ledger.hold(request).await else {
            panic!("no hold")
        };
        hold.settle(CallOutcome::Ok, cost, None).await.unwrap();
        id
    }
}
