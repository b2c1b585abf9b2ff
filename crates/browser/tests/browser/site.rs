use std::io;
use std::sync::mpsc::{Receiver, channel};

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Html;
use axum::routing::{get, post};
use futures::{StreamExt, stream};

const FORM: &str = r#"<!doctype html><title>Order</title><h1>Your order</h1>
<form method=post action=/echo>
  <label>Name <input name=name value=old></label>
  <select name=size aria-label=Size><option>Small<option>Large</select>
  <input type=date name=day aria-label=Day>
  <label><input type=checkbox name=gift> Gift</label>
  <button disabled type=button>Later</button>
  <div style="height: 3000px"></div>
  <button>Send</button>
</form>"#;

const SCRIPTED: &str = r#"<title>App</title><p hidden>secret</p><p id=p></p>
<script>fetch('/data').then(r => r.text()).then(t => p.textContent = t)</script>"#;

const LIVELY: &str = r#"<body onload="alert('Welcome')">
<button onclick="this.textContent = confirm('Sure?') ? 'Deleted' : 'Kept'">Delete</button>
<a href=/popup target=_blank rel=opener>More</a> <a href=/file>Get</a>
<div style="position: relative"><button>Under</button><div style="position: absolute; inset: 0">Banner</div></div>
<iframe src="http://other.test/frame" style="margin: 100px"></iframe>"#;

/// Gives the requests that were for no host of the site.
pub fn serve(listener: std::net::TcpListener) -> Receiver<Uri> {
    let (stray, strays) = channel();
    let refuse = move |uri: Uri| async move {
        if !uri.host().is_some_and(|host| host.ends_with(".test") || host == "127.0.0.1") {
            let _ = stray.send(uri);
        }
        StatusCode::FORBIDDEN
    };
    let endless = || async {
        let start = format!("<h1>So far</h1>{}", " ".repeat(2048));
        Html(Body::from_stream(stream::iter([io::Result::Ok(start)]).chain(stream::pending())))
    };
    let cookie = |headers: HeaderMap| async move { format!("cookie {:?}", headers.get("cookie")) };
    let router = Router::new()
        .route("/form", get(([("set-cookie", "id=7")], Html(FORM))))
        .route("/echo", post(|body: String| async { body }))
        .route("/cookie", get(cookie))
        .route("/scripted", get(Html(SCRIPTED)))
        .route("/data", get("Made by a script"))
        .route("/lively", get(Html(LIVELY)))
        .route("/popup", get(Html("<button onclick='window.close()'>Close</button>")))
        .route(
            "/frame",
            get(Html("<button onclick=\"this.textContent = 'Framed click'\">Inner</button>")),
        )
        .route("/file", get(([("content-disposition", "attachment; filename=a.txt")], "saved")))
        .route("/missing", get((StatusCode::NOT_FOUND, "Nothing here")))
        .route("/endless", get(endless))
        .route("/silent", get(std::future::pending::<()>))
        .route("/spin", get(Html("<button onclick='for (;;);'>Spin</button>")))
        .fallback(refuse);
    listener.set_nonblocking(true).unwrap();
    let listener = tokio::net::TcpListener::from_std(listener).unwrap();
    tokio::spawn(axum::serve(listener, router).into_future());
    strays
}
