//! The pages on the public listener where a person gives a caller a credential of their own.

use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::middleware::map_response;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Form, Router};
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, COOKIE, REFERRER_POLICY, SET_COOKIE};
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use tollgate_catalog::{Connections, Error, Holder, Invitation, mint_secret};

use crate::Problem;

/// It ties each step to the browser that saw the first page. Another site's form does not send it.
const BROWSER_COOKIE: &str = "tollgate_connect";
const MAX_FORM_BYTES: usize = 16 << 10;

pub fn connect_router(connections: Connections) -> Router {
    Router::new()
        .route("/connect/{link}", get(explain).post(proceed))
        .route("/connect/callback/{owner}/{connector}", get(finish))
        .route_layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .route_layer(map_response(protect))
        .with_state(connections)
}

async fn protect(response: Response) -> impl IntoResponse {
    let policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";
    (
        [
            (CACHE_CONTROL, "no-store"),
            (REFERRER_POLICY, "no-referrer"),
            (CONTENT_SECURITY_POLICY, policy),
        ],
        response,
    )
}

/// A refusal that a person reads.
struct Refusal(Problem);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0.status, page("Not connected", &format!("<p>{}.</p>", escape(&self.0))))
            .into_response()
    }
}

fn escape(text: impl ToString) -> String {
    text.to_string().replace('&', "&amp;").replace('<', "&lt;")
}

fn page(title: &str, body: &str) -> Html<String> {
    Html(format!(include_str!("connect.html"), title = title, body = body))
}

fn browser(headers: &HeaderMap) -> Result<&str, Refusal> {
    let cookies = headers
        .get_all(COOKIE)
        .iter()
        .filter_map(|line| line.to_str().ok())
        .flat_map(|line| line.split(';'));
    let mut ours =
        cookies.filter_map(|cookie| cookie.trim().strip_prefix(BROWSER_COOKIE)?.strip_prefix('='));
    ours.next().ok_or_else(|| {
        Refusal(Problem::new(
            StatusCode::FORBIDDEN,
            "allow cookies for this site, and open the link again",
        ))
    })
}

/// Names the caller, because whoever sent the link would get the use of what is connected here.
async fn explain(
    State(connections): State<Connections>,
    Path(link): Path<String>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Refusal> {
    let Invitation { holder: Holder { account, gateway, connector, caller }, issuer } =
        connections.invitation(&link)?;
    let action = match issuer.as_ref().and_then(|url| url.host_str()) {
        Some(host) => format!("<button>Sign in at {}</button>", escape(host)),
        None => r#"<label>Your access token <input name="token" type="password" autocomplete="off" required></label> <button>Connect</button>"#.into(),
    };
    let body = format!(
        r#"<p>This lets <b>{}</b> use your account through the gateway <b>{account}/{gateway}</b>. Go on only if that is you.</p><form method="post">{action}</form>"#,
        escape(caller)
    );
    let pages = connections.page("");
    let secure = if pages.scheme() == "https" { "; Secure" } else { "" };
    let secret = browser(&headers).map_or_else(|_| mint_secret(""), Into::into);
    let cookie = format!(
        "{BROWSER_COOKIE}={}; Path={}; HttpOnly; SameSite=Lax{secure}",
        secret.expose(),
        pages.path()
    );
    Ok(([(SET_COOKIE, cookie)], page(&format!("Connect {connector}"), &body)))
}

#[derive(Deserialize)]
struct Answer {
    token: Option<String>,
}

async fn proceed(
    State(connections): State<Connections>,
    Path(link): Path<String>,
    headers: HeaderMap,
    Form(answer): Form<Answer>,
) -> Result<Response, Refusal> {
    let browser = browser(&headers)?;
    Ok(match answer.token {
        Some(token) => connected(&connections.accept_token(&link, &token).await?).into_response(),
        None => Redirect::to(connections.begin_sign_in(&link, browser)?.as_str()).into_response(),
    })
}

#[derive(Deserialize)]
struct Callback {
    state: Option<String>,
    code: Option<String>,
}

async fn finish(
    State(connections): State<Connections>,
    Path((owner, connector)): Path<(String, String)>,
    Query(callback): Query<Callback>,
    headers: HeaderMap,
) -> Result<Html<String>, Refusal> {
    let Callback { state: Some(state), code: Some(code) } = callback else {
        return Err(Refusal(Problem::forbidden(
            "the sign-in was declined or failed; open the link again to retry",
        )));
    };
    Ok(connected(
        &connections
            .finish_sign_in((&owner, &connector), &state, &code, browser(&headers)?)
            .await?,
    ))
}

fn connected(holder: &Holder) -> Html<String> {
    page(
        &format!("Connected {}", holder.connector),
        "<p>You can close this page, and call the tool again.</p>",
    )
}
