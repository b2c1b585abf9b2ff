//! A gateway as an OAuth resource server, and keys that expire.

use std::sync::Arc;

use axum::Json;
use axum::routing::get;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::client::http;
use crate::support::{Answer, Client, Node, eventually};

/// An authorization server that publishes its metadata and one key.
struct Issuer {
    url: String,
    key: Arc<Mutex<(String, EncodingKey)>>,
}

fn new_key(id: &str) -> (String, EncodingKey) {
    (
        id.into(),
        EncodingKey::from_ec_der(
            &rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap().serialize_der(),
        ),
    )
}

impl Issuer {
    async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/realm", listener.local_addr().unwrap());
        let key = Arc::new(Mutex::new(new_key("first")));
        let (published, metadata) =
            (key.clone(), json!({"issuer": url, "jwks_uri": format!("{url}/keys")}));
        let keys = async move || {
            let (id, key) = &*published.lock();
            let mut jwk = Jwk::from_encoding_key(key, Algorithm::ES256).unwrap();
            jwk.common.key_id = Some(id.clone());
            Json(json!({"keys": [{"kty": "of the future"}, jwk]}))
        };
        let routes = axum::Router::new()
            .route("/realm/.well-known/openid-configuration", get(Json(metadata)))
            .route("/realm/keys", get(keys));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, key }
    }

    fn claims(&self, changes: Value) -> Value {
        let mut claims = json!({"iss": self.url, "aud": "tools", "sub": "carol", "exp": jsonwebtoken::get_current_timestamp() + 600});
        for (name, value) in changes.as_object().unwrap() {
            claims[name] = value.clone();
        }
        claims
    }

    fn token(&self, changes: Value) -> String {
        sign(&self.key.lock(), Algorithm::ES256, &self.claims(changes))
    }
}

fn sign((id, key): &(String, EncodingKey), algorithm: Algorithm, claims: &Value) -> String {
    jsonwebtoken::encode(&Header { kid: Some(id.clone()), ..Header::new(algorithm) }, claims, key)
        .unwrap()
}

#[tokio::test]
async fn a_token_names_the_caller_and_its_claims_reach_the_policy() {
    let (node, issuer) = (Node::start().await, Issuer::start().await);
    let policy = json!({"default": "deny", "rules": [{"tool": "*", "when": "'admins' in claims.groups", "effect": "allow"}]});
    node.tenant(
        "acme",
        100,
        json!({"oauth": {"issuer": issuer.url, "audience": "tools"}, "autonomy": policy}),
    )
    .await;
    let client = Client::new(&node.url("/mcp/acme/main"));

    let challenge = client.bash("true").await;
    challenge.problem(401);
    let place = challenge
        .header("www-authenticate")
        .split("resource_metadata=")
        .nth(1)
        .unwrap()
        .trim_matches('"');
    let metadata = Answer::of(http().get(place)).await.json();
    assert_eq!(
        (&metadata["resource"], &metadata["authorization_servers"]),
        (&json!(client.url), &json!([issuer.url]))
    );

    let member = client.with_key(&issuer.token(json!({"groups": ["staff"]})));
    assert_eq!(member.bash("true").await.error()["data"]["reason"], "policy_denied");
    let admin = client.with_key(&issuer.token(json!({"groups": ["admins"]})));
    assert_eq!(admin.bash("echo hi").await.text(), "hi\n");
    assert_eq!(node.calls("acme").await[0]["caller"], "carol");
    admin.at(&node.mcp).bash("true").await.problem(401);
}

#[tokio::test]
async fn only_the_issuers_current_tokens_for_this_audience_are_taken() {
    let (node, issuer) = (Node::start().await, Issuer::start().await);
    node.tenant("acme", 100, json!({"oauth": {"issuer": issuer.url, "audience": "tools"}})).await;
    let ping = async |token: &str| {
        Client::new(&node.url("/mcp/acme/main")).with_key(token).rpc("ping", json!({})).await
    };
    let (claims, now) = (issuer.claims(json!({})), jsonwebtoken::get_current_timestamp());
    for (token, cause) in [
        (issuer.token(json!({"exp": now - 60})), "expired"),
        (issuer.token(json!({"nbf": now + 60})), "not valid yet"),
        (issuer.token(json!({"aud": "another"})), "audience"),
        (issuer.token(json!({"iss": "https://other.example.com"})), "issuer"),
        (issuer.token(json!({"sub": ""})), "sub"),
        (sign(&new_key("first"), Algorithm::ES256, &claims), "wrong"),
        (
            sign(
                &("first".into(), EncodingKey::from_secret(&[7; 32]).unwrap()),
                Algorithm::HS256,
                &claims,
            ),
            "wrong",
        ),
    ] {
        let why = ping(&token).await.problem(401);
        assert!(why.contains(cause), "{why}");
    }
    let before = issuer.token(json!({}));
    ping(&before).await.result();
    *issuer.key.lock() = new_key("second");
    ping(&issuer.token(json!({}))).await.result();
    ping(&before).await.problem(401);

    node.patch(
        "/v1/accounts/acme/gateways/main",
        json!({"oauth": {"jwks_url": format!("{}/gone", issuer.url)}}),
    )
    .await;
    ping(&issuer.token(json!({}))).await.problem(503);
}

#[tokio::test]
async fn a_key_stops_working_when_it_expires() {
    let node = Node::start().await;
    node.tenant("acme", 100, json!({})).await;
    let soon = tollgate_model::Timestamp::now() + std::time::Duration::from_secs(3);
    let client = node.key("acme", json!({"subject": "bob", "expires_at": soon})).await;
    let refused = eventually("the key expires", async || {
        Some(client.rpc("ping", json!({})).await).filter(|answer| answer.status != 200)
    })
    .await;
    assert!(refused.problem(401).contains("expired") && tollgate_model::Timestamp::now() >= soon);
}
