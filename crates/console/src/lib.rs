//! Serves the console: static files that run in the browser as a client of the admin API.
//!
//! Nothing here is secret or needs a token. The files are in `assets/`, and are served as written.

#![forbid(unsafe_code)]

use axum::Router;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use bytes::Bytes;
use include_dir::{Dir, include_dir};
use serde::Serialize;
use url::Url;

static ASSETS: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/assets");

/// The page holds an admin token and shows tenants' text, so it runs only its own files and talks
/// only to its own origin. With no Trusted Types policy, the browser refuses to turn any string
/// into markup. `data:` pictures are those that tools return in the playground.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

/// What the page is told about its deployment, before anyone has signed in.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Settings {
    /// Where a person's browser finds Jaeger. Without it, trace ids are not links.
    pub jaeger_url: Option<Url>,
}

/// The page at `/` and `/console`, and its files under `/console/`. It has no fallback, so it
/// merges with other routers.
pub fn router(settings: Settings) -> Router {
    let settings = serde_json::to_vec(&settings).expect("settings are plain data");
    let router = Router::new().route("/console/settings.json", file("settings.json", settings));
    with_files(router, &ASSETS)
}

fn with_files(router: Router, folder: &'static Dir<'static>) -> Router {
    folder.files().fold(folder.dirs().fold(router, with_files), |router, asset| {
        let name = asset.path().to_string_lossy();
        let served = file(&name, asset.contents());
        match &*name {
            "index.html" => router.route("/", served.clone()).route("/console", served),
            _ => router.route(&format!("/console/{name}"), served),
        }
    })
}

/// A browser asks again on each load, so that an upgrade never leaves it with a mix of versions.
fn file(name: &str, contents: impl Into<Bytes>) -> MethodRouter {
    let contents = contents.into();
    let value = |text: String| HeaderValue::try_from(text).expect("printable ASCII");
    let tag = value(format!("\"{:.32}\"", blake3::hash(&contents).to_hex()));
    let media_type = mime_guess::from_path(name).first_or_octet_stream();
    let headers = [
        (header::CONTENT_TYPE, value(format!("{media_type}; charset=utf-8"))),
        (header::ETAG, tag.clone()),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-cache")),
        (header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(CONTENT_SECURITY_POLICY)),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (header::REFERRER_POLICY, HeaderValue::from_static("no-referrer")),
    ];
    get(async move |request: HeaderMap| -> Response {
        if request.get(header::IF_NONE_MATCH) == Some(&tag) {
            (StatusCode::NOT_MODIFIED, headers).into_response()
        } else {
            (headers, contents).into_response()
        }
    })
}

#[cfg(test)]
mod tests {
    use axum::body::{Body, to_bytes};
    use axum::http::Request;
    use tower::ServiceExt;

    use super::*;

    async fn fetch(path: &str, known: Option<&HeaderValue>) -> Response {
        let mut request = Request::get(path).body(Body::empty()).unwrap();
        request.headers_mut().extend(known.map(|tag| (header::IF_NONE_MATCH, tag.clone())));
        let jaeger_url = "http://localhost:16686/".parse().ok();
        router(Settings { jaeger_url }).oneshot(request).await.unwrap()
    }

    #[tokio::test]
    async fn every_kind_of_file_has_its_type_and_the_policy() {
        for (path, media_type) in [
            ("/", "text/html"),
            ("/console", "text/html"),
            ("/console/ui/dom.js", "text/javascript"),
            ("/console/styles/theme.css", "text/css"),
            ("/console/icon.svg", "image/svg+xml"),
        ] {
            let reply = fetch(path, None).await;
            let headers = reply.headers();
            assert_eq!(headers[header::CONTENT_TYPE], format!("{media_type}; charset=utf-8"));
            let policy = headers[header::CONTENT_SECURITY_POLICY].to_str().unwrap();
            assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"));
        }
    }

    #[tokio::test]
    async fn only_an_unchanged_file_is_not_sent_again() {
        let tag = fetch("/", None).await.headers()[header::ETAG].clone();
        assert_eq!(fetch("/", Some(&tag)).await.status(), StatusCode::NOT_MODIFIED);
        assert_eq!(fetch("/console/icon.svg", Some(&tag)).await.status(), StatusCode::OK);
    }

    #[tokio::test]
    async fn the_page_is_told_where_jaeger_is() {
        let body = to_bytes(fetch("/console/settings.json", None).await.into_body(), 1024).await;
        assert_eq!(body.unwrap(), r#"{"jaeger_url":"http://localhost:16686/"}"#);
    }
}
