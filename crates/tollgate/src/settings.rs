//! A node's settings. Each is a flag, a `TOLLGATE_*` variable and a key of the config file.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use ipnet::IpNet;
use tollgate_cluster::NodeRole;
use tollgate_model::NodeId;
use tollgate_telemetry::{DEFAULT_LOG_FILTER, LogFormat};
use url::Url;

#[derive(clap::Args)]
pub struct Settings {
    /// A TOML file whose keys are these flags' names. Flags and variables override it
    #[arg(long, env = "TOLLGATE_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Where MCP and workspace files are served
    #[arg(long, env = "TOLLGATE_LISTEN", default_value = "127.0.0.1:8081", value_name = "ADDRESS", value_parser = address)]
    pub listen: SocketAddr,

    /// Where the admin API, the console and metrics are served
    #[arg(long, env = "TOLLGATE_ADMIN_LISTEN", default_value = "127.0.0.1:8082", value_name = "ADDRESS", value_parser = address)]
    pub admin_listen: SocketAddr,

    /// The folder for the ledger, workspaces and compiled plugins [default: tollgate in your data folder]
    #[arg(long, env = "TOLLGATE_DATA_DIR", value_name = "FOLDER")]
    pub data_dir: Option<PathBuf>,

    /// The address that clients use: the base of links, and an accepted Host [default: --listen]
    #[arg(long, env = "TOLLGATE_PUBLIC_URL", value_name = "URL", value_parser = http_url)]
    pub public_url: Option<Url>,

    /// The proxies whose X-Forwarded-For counts
    #[arg(long, env = "TOLLGATE_TRUSTED_PROXIES", value_name = "CIDR", value_parser = ranges, default_value = "", hide_default_value = true)]
    pub trusted_proxies: Ranges,

    /// How long a request may go with no reply begun
    #[arg(long, env = "TOLLGATE_REQUEST_TIMEOUT", default_value = "240s", value_name = "TIME", value_parser = duration)]
    pub request_timeout: Duration,

    /// How long running calls get to finish at shutdown
    #[arg(long, env = "TOLLGATE_SHUTDOWN_TIMEOUT", default_value = "30s", value_name = "TIME", value_parser = duration)]
    pub shutdown_timeout: Duration,

    /// The private address ranges that tenants may reach
    #[arg(long, env = "TOLLGATE_EGRESS_ALLOW", value_name = "CIDR", value_parser = ranges, default_value = "", hide_default_value = true)]
    pub egress_allow: Ranges,

    /// This node's name in call records and in the list of nodes [default: generated once]
    #[arg(long, env = "TOLLGATE_NODE_ID", value_name = "NAME")]
    pub node_id: Option<NodeId>,

    /// How many days call records are kept. Their daily totals stay
    #[arg(long, env = "TOLLGATE_RECORD_DAYS", default_value_t = 90, value_name = "DAYS", value_parser = clap::value_parser!(u32).range(1..))]
    pub record_days: u32,

    /// What one account's idempotency keys and their outcomes may store in a day
    #[arg(long, env = "TOLLGATE_REPLAY_QUOTA_MB", default_value_t = 4096, value_name = "MIB", value_parser = clap::value_parser!(u32).range(1..))]
    pub replay_quota_mb: u32,

    /// A PEM certificate chain: both listeners then speak TLS
    #[arg(long, env = "TOLLGATE_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,

    /// That certificate's PEM private key
    #[arg(long, env = "TOLLGATE_TLS_KEY", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,

    /// Where a browser finds Jaeger: the console then links each call to its trace
    #[arg(long, env = "TOLLGATE_JAEGER_URL", value_name = "URL", value_parser = http_url)]
    pub jaeger_url: Option<Url>,

    /// Which log lines are written, such as `warn,tollgate=debug`
    #[arg(long, env = "TOLLGATE_LOG", default_value = DEFAULT_LOG_FILTER, value_name = "FILTER")]
    pub log: String,

    /// text or json
    #[arg(long, env = "TOLLGATE_LOG_FORMAT", default_value_t, value_name = "FORMAT")]
    pub log_format: LogFormat,

    #[command(flatten, next_help_heading = "Tools")]
    pub tools: ToolSettings,

    #[command(flatten, next_help_heading = "Cluster")]
    pub cluster: ClusterSettings,
}

#[derive(clap::Args)]
pub struct ClusterSettings {
    /// A PostgreSQL database. Giving it makes this process a node of the cluster that it holds
    #[arg(
        long,
        env = "TOLLGATE_DATABASE_URL",
        value_name = "URL",
        hide_env_values = true,
        hide_default_value = true
    )]
    pub database_url: Option<String>,

    /// The roles that this node takes. ledger and limiter go together
    #[arg(
        long,
        env = "TOLLGATE_ROLES",
        default_value = "gateway,ledger,limiter,executor",
        value_name = "ROLES",
        value_delimiter = ','
    )]
    pub roles: Vec<NodeRole>,

    /// Where other nodes are served, over gRPC with mutual TLS
    #[arg(long, env = "TOLLGATE_CLUSTER_LISTEN", default_value = "127.0.0.1:8083", value_name = "ADDRESS", value_parser = address)]
    pub cluster_listen: SocketAddr,

    /// Where other nodes reach this one [default: --cluster-listen, or for 0.0.0.0 the address that the database sees]
    #[arg(long, env = "TOLLGATE_CLUSTER_ADVERTISE", value_name = "HOST:PORT")]
    pub cluster_advertise: Option<String>,

    /// s3://BUCKET/PREFIX or file:///FOLDER, where workspaces outlive their worker
    #[arg(long, env = "TOLLGATE_OBJECT_STORE", value_name = "URL")]
    pub object_store: Option<Url>,

    /// The most sessions on this worker, with or without a live sandbox
    #[arg(long, env = "TOLLGATE_MAX_SESSIONS", default_value_t = 10_000, value_name = "COUNT")]
    pub max_sessions: u32,

    /// How long a node that is told to stop goes on serving while /ready fails
    #[arg(long, env = "TOLLGATE_DRAIN_DELAY", default_value = "2s", value_name = "TIME", value_parser = duration)]
    pub drain_delay: Duration,
}

impl ClusterSettings {
    pub fn check(&self) -> anyhow::Result<()> {
        if self.database_url.is_none() {
            let has_all = NodeRole::ALL.iter().all(|role| self.roles.contains(role));
            ensure!(has_all, "--roles needs --database-url: a single node has every role");
            ensure!(
                self.object_store.is_none(),
                "--object-store needs --database-url: a single node keeps its workspaces in its data folder"
            );
            return Ok(());
        }
        for name in ["TOLLGATE_SECRET_KEY", "TOLLGATE_ADMIN_TOKEN"] {
            ensure!(
                variable(name)?.is_some(),
                "a cluster needs {name}, the same on every node. `openssl rand -hex 32` makes one"
            );
        }
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct ToolSettings {
    /// The most live sandboxes on this node
    #[arg(long, env = "TOLLGATE_MAX_SANDBOXES", default_value_t = 1024, value_name = "COUNT")]
    pub max_sandboxes: usize,

    /// The most live sandboxes of one account on this node
    #[arg(
        long,
        env = "TOLLGATE_MAX_SANDBOXES_PER_ACCOUNT",
        default_value_t = 256,
        value_name = "COUNT"
    )]
    pub max_sandboxes_per_account: usize,

    /// A root file system for sandboxes [default: this machine's /usr, read-only]
    #[arg(long, env = "TOLLGATE_SANDBOX_IMAGE", value_name = "FOLDER")]
    pub sandbox_image: Option<PathBuf>,

    /// The free space that workspaces must leave for the ledger
    #[arg(long, env = "TOLLGATE_FREE_SPACE_FLOOR_MB", value_name = "MIB")]
    pub free_space_floor_mb: Option<u64>,

    /// The browser, by its path under /usr or in the sandbox image [default: chromium or chrome on PATH]
    #[arg(long, env = "TOLLGATE_CHROMIUM", value_name = "FILE")]
    pub chromium: Option<PathBuf>,

    /// Claude Code's program, for sub_agent [default: claude on PATH]
    #[arg(long, env = "TOLLGATE_CLAUDE_CODE", value_name = "FILE")]
    pub claude_code: Option<PathBuf>,

    /// A SearXNG server, for web_search
    #[arg(long, env = "TOLLGATE_SEARXNG_URL", value_name = "URL")]
    pub searxng_url: Option<String>,

    /// A Brave Search key, for web_search
    #[arg(
        long,
        env = "TOLLGATE_BRAVE_API_KEY",
        value_name = "KEY",
        hide_env_values = true,
        hide_default_value = true
    )]
    pub brave_api_key: Option<String>,
}

/// Address ranges, comma-separated.
#[derive(Clone)]
pub struct Ranges(pub Vec<IpNet>);

fn ranges(text: &str) -> Result<Ranges, String> {
    let range = |item: &str| {
        let parsed = item.parse().or_else(|_| item.parse::<std::net::IpAddr>().map(IpNet::from));
        parsed.map_err(|_| format!("'{item}' is not an address range such as 10.0.0.0/8"))
    };
    text.split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .map(range)
        .collect::<Result<_, _>>()
        .map(Ranges)
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let first = std::net::ToSocketAddrs::to_socket_addrs(text)
        .ok()
        .and_then(|found| found.min_by_key(SocketAddr::is_ipv6));
    first.ok_or_else(|| "give a host and a port, such as 127.0.0.1:8081".into())
}

fn http_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && url.query().is_none());
    url.ok_or_else(|| "give a URL such as https://tools.example.com".into())
}

/// `90s`, `4m`, or a bare number of seconds.
fn duration(text: &str) -> Result<Duration, String> {
    let parsed = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    let in_range =
        |time: &Duration| (Duration::from_millis(1)..=Duration::from_secs(86_400)).contains(time);
    parsed
        .ok()
        .filter(in_range)
        .ok_or_else(|| "give a time between 1ms and 24h, such as 90s".into())
}

/// A variable that is set and not empty.
pub fn variable(name: &str) -> anyhow::Result<Option<String>> {
    let value = std::env::var_os(name)
        .filter(|value| !value.is_empty())
        .map(|value| value.into_string().ok());
    value.map(|text| text.with_context(|| format!("{name} is not UTF-8"))).transpose()
}

/// How long a command runs when its call names no timeout.
pub fn command_timeout() -> anyhow::Result<Duration> {
    let text = variable("COMMAND_TIMEOUT")?;
    text.map_or(Ok(Duration::from_secs(120)), |text| duration(&text))
        .map_err(|why| anyhow::anyhow!("COMMAND_TIMEOUT: {why}"))
}
