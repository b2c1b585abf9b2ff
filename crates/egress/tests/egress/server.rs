//! A server that records requests and answers with exact bytes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use http::{Request, Response};
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::TcpListener;
use tollgate_egress::{Egress, Reach, ResponseBody, SendError, read_body};

pub struct Server {
    pub port: u16,
    pub url: String,
    pub requests: Arc<Mutex<Vec<String>>>,
    connections: Arc<AtomicUsize>,
}

impl Server {
    /// An empty answer hangs up.
    pub async fn start(answer: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static) -> Self {
        Self::start_on("127.0.0.1", answer).await
    }

    pub async fn start_on(
        ip: &str,
        answer: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind((ip, 0)).await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let url = format!("http://{ip}:{port}");
        let server = Self { port, url, requests: Arc::default(), connections: Arc::default() };
        let (requests, connections) = (server.requests.clone(), server.connections.clone());
        let answer = Arc::new(answer);
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                connections.fetch_add(1, SeqCst);
                let (requests, answer) = (requests.clone(), answer.clone());
                tokio::spawn(serve(stream, move |request| {
                    requests.lock().push(request.into());
                    answer(request)
                }));
            }
        });
        server
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }
}

pub async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, answer: impl Fn(&str) -> Vec<u8>) {
    let mut stream = BufReader::new(stream);
    loop {
        let mut request = String::new();
        while !request.ends_with("\r\n\r\n") {
            if stream.read_line(&mut request).await.unwrap_or(0) == 0 {
                return;
            }
        }
        let length = request.lines().find_map(|line| line.strip_prefix("content-length: "));
        let length = length.map_or(0, |length| length.parse().unwrap());
        (&mut stream).take(length).read_to_string(&mut request).await.unwrap();
        let answer = answer(&request);
        if answer.is_empty() || stream.write_all(&answer).await.is_err() {
            return;
        }
        stream.flush().await.unwrap();
    }
}

pub fn answer(status: u16, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    let head = format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

pub fn ok(_: &str) -> Vec<u8> {
    answer(200, "", "ok")
}

pub fn post(url: &str) -> Request<Bytes> {
    Request::post(url).body("pay".into()).unwrap()
}

pub async fn text(response: Response<ResponseBody>) -> String {
    let (head, body) = response.into_parts();
    String::from_utf8(read_body(&head.headers, body, 32 << 20).await.unwrap().into()).unwrap()
}

pub async fn fetch(egress: &Egress, url: &str, reach: Reach) -> Result<String, SendError> {
    Ok(text(egress.send(post(url), reach, || {}).await?).await)
}
