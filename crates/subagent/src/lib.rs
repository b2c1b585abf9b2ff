//! `sub_agent`: a coding agent that runs headless in the caller's sandbox.
//!
//! The agent is trusted no more than any command. For the length of its call the sandbox's proxy
//! answers for one made-up host, behind which are its model and its MCP servers. Their credentials
//! are added there, and the model's tokens are counted there.
#![forbid(unsafe_code)]

mod command;
mod model;
mod relay;
mod steps;
mod tally;
mod task;
mod usage;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};
use tollgate_egress::Egress;
use tollgate_egress::proxy::Proxy;
use tollgate_sandbox::{Ending, Error, Exit, Process, Sandbox};
use tollgate_tool::{Arguments, Call, Failure, Reply};
use url::Url;

pub use command::ClaudeCode;
pub use tally::{Claim, Claims, Tally, Tokens};
pub use task::{NAME, tool};

use crate::relay::Relay;
use crate::steps::Steps;
use crate::task::Task;

/// How long its streams may stay open after the agent has ended, held by a job that it left.
const LAST_OUTPUT: Duration = Duration::from_millis(500);

/// What a gateway's settings and a call's headers say about the agent.
pub struct Setup {
    pub model_url: Url,
    pub credential: String,
    /// This and `max_turns` are for calls that name none.
    pub model: Option<String>,
    pub max_turns: u32,
    pub timeout: Duration,
    /// Another agent's command line.
    pub command: Option<Vec<String>>,
    pub claude_code: Option<ClaudeCode>,
    /// A gateway's `/mcp`.
    pub mcp_url: Url,
    /// Each connector's name, and the token that opens it there.
    pub mcp_servers: Vec<(String, String)>,
    /// The run that the agent's own calls belong to.
    pub run: Option<String>,
}

/// Where an agent runs.
pub struct Surroundings<'a> {
    pub sandbox: &'a Sandbox,
    pub proxy: &'a Proxy,
    pub egress: &'a Egress,
}

/// Runs the agent to its end. Its model answers only as far as the tally's claims are granted.
pub async fn run(
    Surroundings { sandbox, proxy, egress }: Surroundings<'_>,
    setup: Setup,
    tally: &Tally,
    arguments: &Arguments,
    call: &Call,
) -> Result<Reply, Failure> {
    let task = match Task::read(arguments) {
        Ok(task) => task,
        Err(problem) => return Ok(Reply::error(&problem)),
    };
    let origin = format!("http://{}.tollgate.internal", call.id);
    let (program, input) = command::program(&setup, task, &origin);
    let (time_limit, is_claude_code) = (setup.timeout, setup.command.is_none());
    let relay = Relay::new(egress.clone(), setup, tally.clone(), call);
    let _interception = proxy
        .intercept(&origin, Arc::new(relay))
        .map_err(|error| Failure::broke("internal", error))?;

    call.start();
    let process = match sandbox.spawn(program).await {
        Ok(process) => process,
        Err(Error::Refused(reason)) => {
            call.retract();
            let is_missing = is_claude_code && reason.contains("no such program");
            return Ok(Reply::error(if is_missing { command::NOT_INSTALLED } else { &reason }));
        }
        Err(error) => return Err(error.into()),
    };
    let mut steps = Steps::default();
    match follow(process, &input, time_limit, &mut steps, call).await {
        Ok(Exit { ending: Ending::Stopped, .. }) => Err(Failure::Stopped),
        Ok(exit) => Ok(steps.conclude(exit, time_limit, tally.used())),
        Err(error) => Err(Failure::answer_lost(error)),
    }
}

async fn follow(
    mut process: Process,
    input: &str,
    time_limit: Duration,
    steps: &mut Steps,
    call: &Call,
) -> Result<Exit, Error> {
    let (stdin, stdout, stderr) =
        (process.stdin.take(), process.stdout.take(), process.stderr.take());
    let feed = async {
        if let Some(mut stdin) = stdin {
            // An agent that ends early says why itself.
            let _ = stdin.write_all(input.as_bytes()).await;
        }
    };
    let mut talk = pin!(futures::future::maybe_done(async {
        tokio::join!(feed, steps.hear(stdout, stderr, &*call.listener))
    }));
    let talking = async {
        talk.as_mut().await;
        std::future::pending().await
    };
    let ended = tokio::select! {
        exit = process.wait() => Ok(exit?),
        () = sleep(time_limit) => Err(Ending::TimedOut),
        () = call.stop.cancelled() => Err(Ending::Stopped),
        never = talking => never,
    };
    let exit = match ended {
        Ok(exit) => exit,
        Err(ending) => Exit { ending, ..process.kill().await? },
    };
    let _ = timeout(LAST_OUTPUT, talk).await;
    Ok(exit)
}
