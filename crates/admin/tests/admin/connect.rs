use std::collections::HashMap;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use axum::body::Body;
use axum::{Form, Json, Router};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use http::Request;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tollgate_admin::connect_router;
use tollgate_catalog::{CallerCredential, Catalog, Connections, Error};
use tollgate_egress::Egress;
use url::Url;

use crate::harness::{Answer, Api, OPERATOR, name, send, serve};

const UP: &str = "/v1/accounts/acme/connectors/up";
const ANNS: &str = "/v1/accounts/acme/gateways/main/credentials/up/ann";

fn connections(catalog: &Catalog) -> Connections {
    Connections::new(catalog.clone(), Egress::new(Vec::new()), name("https://tools.test"))
}

async fn per_caller(oauth: Value) -> Api {
    let api = Api::acme().await;
    api.ok(&format!("PUT {UP}"), json!({"kind": "mcp", "url": "http://up.test/", "auth": {"type": "per_caller", "oauth": oauth}})).await;
    api
}

/// The caller's `Authorization` header, or the link that they are sent to.
async fn credential(catalog: &Catalog, caller: &str) -> Result<String, Error> {
    let connector = catalog.snapshot().connector("acme", "up").unwrap().clone();
    Ok(
        match connections(catalog)
            .credential_for(&connector, &name("acme"), &name("main"), &name(caller))
            .await?
        {
            CallerCredential::Headers(headers) => headers["authorization"].to_str().unwrap().into(),
            CallerCredential::Connect(link) => link.into(),
        },
    )
}

async fn needs_connecting(catalog: &Catalog, caller: &str) -> bool {
    credential(catalog, caller).await.unwrap().starts_with("https://tools.test/connect/")
}

struct Browser {
    site: Router,
    cookie: String,
}

impl Browser {
    fn new(api: &Api) -> Self {
        Self { site: connect_router(connections(&api.catalog)), cookie: String::new() }
    }

    async fn visit(&mut self, url: &str, form: Option<&str>) -> Answer {
        let request =
            Request::builder().method(if form.is_some() { "POST" } else { "GET" }).uri(url);
        let request = request
            .header("cookie", &self.cookie)
            .header("content-type", "application/x-www-form-urlencoded");
        let answer = send(
            &self.site,
            request.body(Body::from(form.unwrap_or_default().to_owned())).unwrap(),
        )
        .await;
        if let Some(cookie) = answer.headers.get("set-cookie") {
            self.cookie = cookie.to_str().unwrap().split(';').next().unwrap().into();
        }
        answer
    }
}

#[tokio::test]
async fn a_credential_serves_one_caller_and_one_destination() {
    let api = per_caller(Value::Null).await;
    api.ok(&format!("PUT {ANNS}"), json!({"headers": {"Authorization": "Bearer hunter2"}})).await;
    assert_eq!(credential(&api.catalog, "ann").await.unwrap(), "Bearer hunter2");
    assert!(needs_connecting(&api.catalog, "bob").await);
    assert!(!format!("{} {}", api.get(ANNS).await, api.get("/v1/audit").await).contains("hunter2"));

    api.ok(&format!("PATCH {UP}"), json!({"timeout_seconds": 5})).await;
    assert!(!needs_connecting(&api.catalog, "ann").await);
    api.ok(&format!("PATCH {UP}"), json!({"url": "http://elsewhere.test/"})).await;
    assert!(needs_connecting(&api.catalog, "ann").await);
    api.refused(&format!("GET {ANNS}"), Value::Null, 404, "ann").await;
}

#[tokio::test]
async fn a_link_takes_one_pasted_token_from_the_browser_that_read_it() {
    let api = per_caller(Value::Null).await;
    let (link, mut browser) =
        (credential(&api.catalog, "<ann>").await.unwrap(), Browser::new(&api));
    assert_eq!(browser.visit(&link, Some("token=forged")).await.status, 403);
    assert!(browser.visit(&link, None).await.text.contains("<b>&lt;ann></b>"));
    assert_eq!(browser.visit(&format!("{link}A"), Some("token=forged")).await.status, 409);
    assert_eq!(browser.visit(&link, Some("token=+mine+")).await.status, 200);
    assert_eq!(browser.visit(&link, Some("token=another")).await.status, 409);
    assert_eq!(credential(&api.catalog, "<ann>").await.unwrap(), "Bearer mine");
}

#[tokio::test]
async fn signing_in_uses_pkce_and_one_node_renews_the_token() {
    let requests = Arc::new(Mutex::new(Vec::<HashMap<String, String>>::new()));
    let seen = requests.clone();
    let issuer = serve(Router::new().fallback(async move |Form(form)| {
        seen.lock().push(form);
        Json(match seen.lock().len() {
            1 => json!({"error": "invalid_client"}),
            2 => json!({"access_token": "a1", "refresh_token": "r1", "expires_in": 1}),
            3 => json!({"access_token": "a2", "refresh_token": "r2", "expires_in": 1}),
            _ => json!({"error": "invalid_grant"}),
        })
    }))
    .await;
    let oauth = json!({"authorization_url": format!("{issuer}/authorize"), "token_url": issuer, "client_id": "me", "client_secret": "s"});
    let api = per_caller(oauth).await;

    let (link, mut browser) = (credential(&api.catalog, "ann").await.unwrap(), Browser::new(&api));
    browser.visit(&link, None).await;
    let at_issuer: Url =
        name(browser.visit(&link, Some("")).await.headers["location"].to_str().unwrap());
    let asked: HashMap<_, _> = at_issuer.query_pairs().into_owned().collect();
    let back = format!("{}?code=c&state={}", asked["redirect_uri"], asked["state"]);

    let mut stranger = Browser::new(&api);
    stranger.visit(&link, None).await;
    assert_eq!(stranger.visit(&back, None).await.status, 409);
    assert_eq!(browser.visit(&back.replace("/acme/up", "/zenith/up"), None).await.status, 409);
    assert_eq!(browser.visit(&back, None).await.status, 200);
    let exchange = requests.lock()[1].clone();
    assert_eq!(
        BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, exchange["code_verifier"].as_bytes())),
        asked["code_challenge"]
    );
    assert_eq!([&exchange["code"], &exchange["client_secret"]], ["c", "s"]);

    let other_node =
        Catalog::open(api.store.documents(), &name(OPERATOR), Vec::new()).await.unwrap();
    loop {
        let calls =
            [&api.catalog, &other_node].repeat(4).into_iter().map(|node| credential(node, "ann"));
        let answers = futures::future::try_join_all(calls).await.unwrap();
        if answers.iter().all(|answer| answer.contains("/connect/")) {
            break;
        }
        tokio::time::sleep(std::time::Duration::from_millis(50)).await;
    }
    let renewals: Vec<_> =
        requests.lock()[2..].iter().map(|form| form["refresh_token"].clone()).collect();
    assert_eq!(renewals, ["r1", "r2"]);
}
