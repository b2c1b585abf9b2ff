//! `sandbox_exec`.

use std::collections::BTreeMap;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::unix::pipe::Receiver;
use tollgate_sandbox::{Ending, Error, Exit, Process, Program, Result, SCRATCH};
use tollgate_tool::Reply;

use crate::bash::{exit_code, reasons};
use crate::registry::{BuiltIn, Context, MAX_TIMEOUT, refuse};
use crate::transcript::Transcript;

/// The node reads these streams itself, so a program that floods one is killed.
const MAX_STREAM_BYTES: u64 = 256 << 20;
const READ_BYTES: usize = 64 << 10;
/// The most that a pipe can be made to hold.
const MAX_PIPE_BYTES: u64 = 1 << 20;

/// Saves its input, starts its arguments on files named after `$0`, and prints their pid.
const IN_BACKGROUND: &str = r#"type -P -- "$1" >/dev/null || { echo "$1: no such program" >&2; exit 127; }
cat >"$0.in" || exit; (exec -- "$@") <"$0.in" >"$0.out" 2>"$0.err" & echo -n $!"#;

/// Run a program in your sandbox with no shell, so its arguments need no quoting. Gives its exit
/// code, stdout and stderr separately, each cut to its first and last 15,000 characters.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Exec {
    /// The program and its arguments, such as ["python3", "-c", "print(1)"].
    #[schemars(length(min = 1))]
    argv: Vec<String>,
    /// Its whole input.
    stdin: Option<String>,
    /// The folder to run in. /home/assistant when left out.
    cwd: Option<String>,
    /// Further environment variables.
    env: Option<BTreeMap<String, String>>,
    /// Seconds after which it is killed with all that it started. Usually 120 when left out.
    #[schemars(range(max = MAX_TIMEOUT), extend("exclusiveMinimum" = 0))]
    timeout: Option<f64>,
    /// Return at once with its pid and the files that get its output. It then has no timeout.
    background: Option<bool>,
}

impl BuiltIn for Exec {
    async fn run(self, context: &Context<'_>) -> Result<Reply> {
        let timeout = context.timeout(self.timeout)?;
        let env = Vec::from_iter(self.env.unwrap_or_default());
        if let Some((name, _)) = env.iter().find(|(name, _)| name.is_empty() || name.contains('='))
        {
            return refuse(format!("{name:?} cannot be the name of an environment variable"));
        }
        let mut argv = self.argv;
        let logs =
            (self.background == Some(true)).then(|| format!("{SCRATCH}/exec-{}", context.call.id));
        if let Some(logs) = &logs {
            argv.splice(..0, ["/bin/bash", "-c", IN_BACKGROUND, logs].map(String::from));
        }
        let process =
            context.sandbox.spawn(Program { argv, env, cwd: self.cwd, extra_pipes: false }).await?;
        let input = self.stdin.unwrap_or_default();
        let (exit, [stdout, stderr]) =
            complete(process, input.as_bytes(), timeout, context).await?;

        let succeeded = exit.ending == Ending::Code(0);
        let mut result = match logs.filter(|_| succeeded) {
            Some(logs) => json!({
                "pid": stdout.parse::<u32>().ok(),
                "stdout_file": format!("{logs}.out"),
                "stderr_file": format!("{logs}.err"),
            }),
            None => {
                json!({"exit_code": exit_code(exit.ending), "stdout": stdout, "stderr": stderr})
            }
        };
        let reasons = reasons(exit, timeout, context)?;
        if !reasons.is_empty() {
            result["reason"] = reasons.join(". ").into();
        }
        let text = json!({"type": "text", "text": result.to_string()});
        Ok(Reply::blocks(&[text], Some(&result), !succeeded))
    }
}

/// Feeds and reads a process until it ends or has been killed.
async fn complete(
    mut process: Process,
    input: &[u8],
    timeout: Duration,
    context: &Context<'_>,
) -> Result<(Exit, [String; 2])> {
    let (stdin, mut stdout, mut stderr) = (
        process.stdin.take(),
        Stream::new(process.stdout.take()),
        Stream::new(process.stderr.take()),
    );
    let feed = async {
        if let Some(mut stdin) = stdin {
            // A program need not read its input.
            let _ = stdin.write_all(input).await;
        }
        std::future::pending::<()>().await
    };
    let interrupted = tokio::select! {
        exit = process.wait() => Ok(exit?),
        () = tokio::time::sleep(timeout) => Err(Some(Ending::TimedOut)),
        () = context.call.stop.cancelled() => Err(Some(Ending::Stopped)),
        () = stdout.until_flooded() => Err(None),
        () = stderr.until_flooded() => Err(None),
        () = feed => Err(None),
    };
    let exit = match interrupted {
        Ok(exit) => exit,
        Err(ending) => {
            let limit = process.kill().await?.limit;
            let flooded = format!(
                "It was killed for printing more than {} MB. Send its output to a file",
                MAX_STREAM_BYTES >> 20
            );
            Exit { ending: ending.ok_or(Error::Refused(flooded))?, limit }
        }
    };
    Ok((exit, [stdout.finish(), stderr.finish()]))
}

struct Stream {
    pipe: Option<Receiver>,
    transcript: Transcript,
}

impl Stream {
    fn new(pipe: Option<Receiver>) -> Self {
        Self { pipe, transcript: Transcript::default() }
    }

    async fn until_flooded(&mut self) {
        let (mut buffer, mut total) = (Vec::with_capacity(READ_BYTES), 0);
        while total <= MAX_STREAM_BYTES {
            let Some(pipe) = &mut self.pipe else { return std::future::pending().await };
            match pipe.read_buf(&mut buffer).await {
                Ok(read @ 1..) => total += read as u64,
                _ => self.pipe = None,
            }
            self.transcript.push(&buffer);
            buffer.clear();
        }
    }

    /// Takes what is in the pipe without waiting for its end, which a leftover child may hold off.
    fn finish(mut self) -> String {
        if let Some(Ok(pipe)) = self.pipe.map(Receiver::into_nonblocking_fd) {
            let mut rest = Vec::new();
            let mut pipe = std::io::Read::take(std::fs::File::from(pipe), MAX_PIPE_BYTES);
            let _ = std::io::Read::read_to_end(&mut pipe, &mut rest);
            self.transcript.push(&rest);
        }
        self.transcript.finish()
    }
}
