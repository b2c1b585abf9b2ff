//! Messages as lines to and from a process.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;

use super::message::{MAX_MESSAGE_BYTES, Message};
use super::switchboard::Switchboard;
use super::wire::Wire;
use crate::Process;

/// Messages that may wait for a process that is not reading.
const QUEUED_LINES: usize = 16;
const STDERR_TAIL_BYTES: usize = 2000;
/// How long a process's last words may take after its output has ended.
const LAST_WORDS: Duration = Duration::from_millis(250);

/// Serves `board` from `process`, which is killed when the session ends.
pub(super) fn attach(process: Process, board: &Arc<Switchboard>) -> Wire {
    let Process { stdin, stdout, stderr, guard } = process;
    let (lines, queue) = mpsc::channel(QUEUED_LINES);
    let wire = Wire::Pipe(lines);
    board.attend(write_lines(queue, stdin));
    let (replies, switchboard) = (wire.clone(), board.clone());
    board.attend(async move {
        let _guard = guard;
        let tail = Mutex::default();
        let mut complaints = std::pin::pin!(keep_tail(stderr, &tail).fuse());
        let mut messages = std::pin::pin!(read_lines(stdout, &replies, &switchboard));
        let why = tokio::select! {
            why = &mut messages => {
                let _ = tokio::time::timeout(LAST_WORDS, complaints).await;
                why
            }
            () = &mut complaints => messages.await,
        };
        switchboard.close(match String::from_utf8_lossy(&tail.lock()).trim() {
            "" => why,
            said => format!("{why}; its last words were: {said}"),
        });
    });
    wire
}

async fn write_lines(mut queue: mpsc::Receiver<Bytes>, mut stdin: impl AsyncWrite + Unpin) {
    while let Some(message) = queue.recv().await {
        let mut line = Vec::from(message);
        // In JSON a raw line break is only ever white space, and here it would end the message.
        line.iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
        line.push(b'\n');
        if stdin.write_all(&line).await.is_err() || stdin.flush().await.is_err() {
            return;
        }
    }
}

/// Routes messages until the output ends, and says why it did. Other lines, such as a banner,
/// name no request and so reach nobody.
async fn read_lines(stdout: impl AsyncRead + Unpin, wire: &Wire, board: &Switchboard) -> String {
    let mut stdout = BufReader::new(stdout);
    loop {
        let mut line = Vec::new();
        match (&mut stdout).take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line).await {
            Ok(0) | Err(_) => return "the server exited".into(),
            Ok(MAX_MESSAGE_BYTES) => {
                return format!(
                    "the server wrote a line over the limit of {MAX_MESSAGE_BYTES} bytes"
                );
            }
            Ok(_) => board.route(Message::parse(&line), wire).await,
        }
    }
}

async fn keep_tail(mut stderr: impl AsyncRead + Unpin, tail: &Mutex<Vec<u8>>) {
    let mut chunk = vec![0; STDERR_TAIL_BYTES];
    while let Ok(read @ 1..) = stderr.read(&mut chunk).await {
        let mut tail = tail.lock();
        tail.extend_from_slice(&chunk[..read]);
        if let Some(excess @ 1..) = tail.len().checked_sub(STDERR_TAIL_BYTES) {
            // A whole word goes, since half a secret would not be recognised and hidden.
            let word = tail[excess..].iter().take_while(|byte| !byte.is_ascii_whitespace()).count();
            tail.drain(..excess + word);
        }
    }
}
