//! Real programs in a sandbox, through its proxy, against a server of the test's own.

use std::process::Stdio;
use std::sync::Arc;

use serde_json::json;
use tokio::io::{AsyncBufReadExt, BufReader};
use tollgate_egress::Egress;
use tollgate_egress::proxy::{Authority, Proxy, Rules, TRUST_FOLDER, environment};
use tollgate_sandbox::{Mount, PROXY_PORT, Spec};

use crate::computer::Computer;

struct Network {
    computer: Computer,
    proxy: Proxy,
    port: u16,
    _origin: tokio::process::Child,
    _folders: [tempfile::TempDir; 2],
}

impl Network {
    async fn start() -> Self {
        let [site, trust] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let pem = identity.cert.pem() + &identity.signing_key.serialize_pem();
        std::fs::write(site.path().join("server.pem"), pem).unwrap();
        let mut origin = tokio::process::Command::new("python3");
        origin.args(["-c", include_str!("origin.py")]).current_dir(&site).stdout(Stdio::piped());
        let mut origin = origin.kill_on_drop(true).spawn().unwrap();
        let port = BufReader::new(origin.stdout.take().unwrap()).lines().next_line().await;
        let port = port.unwrap().unwrap().parse().unwrap();

        let mut roots = rustls::RootCertStore::empty();
        roots.add(identity.cert.der().clone()).unwrap();
        let egress = Egress::trusting(vec!["127.0.0.1/32".parse().unwrap()], roots);
        let authority = Authority::new(&"0123456789abcdef0123456789abcdef".parse().unwrap());
        authority.write_trust(trust.path()).unwrap();
        let mounts = vec![Mount { host: trust.path().into(), inside: TRUST_FOLDER.into() }];
        let spec = Spec { env: environment(&egress, PROXY_PORT), mounts, ..Spec::default() };
        let mut computer = Computer::start_with(spec).await;
        computer.home().write("origin.pem", identity.cert.pem()).unwrap();

        let (listener, loopback) =
            (computer.sandbox.take_proxy_listener().unwrap(), computer.sandbox.loopback());
        let inside = move |port| {
            let loopback = loopback.clone();
            async move { loopback.connect(port).await }
        };
        let proxy = Proxy::start(listener, egress, authority, Rules::default(), inside).unwrap();
        let refusals = proxy.clone();
        computer.settings.network_refusals = Some(Arc::new(move || refusals.take_refusals()));
        Self { computer, proxy, port, _origin: origin, _folders: [site, trust] }
    }
}

#[tokio::test]
async fn curl_git_pip_and_npm_work_with_a_credential_that_they_never_see() {
    let network = Network::start().await;
    let mut rules = Rules::new(["localhost"]).unwrap();
    rules.add_credential(&format!("localhost:{}", network.port), "X-Token", "s3cret").unwrap();
    network.proxy.set_rules(rules);
    let url = format!("https://localhost:{}/private", network.port);
    let script = format!(
        "set -e; curl -sSf {url}/hello
         git clone -q {url}/r.git; cat r/file
         pip install -q --disable-pip-version-check --index-url {url}/simple greet
         python3 -m greet
         npm install --loglevel=error --fetch-retries=0 --no-audit --no-update-notifier --registry {url}/ greet > /dev/null
         node -r greet -e ''
         ! {{ curl -sv {url}/hello 2>&1; env; cat {TRUST_FOLDER}/*; }} | grep -E 's3[c]ret|PRIVATE KEY'"
    );
    assert_eq!(network.computer.bash(&script).await, "hello\nfrom git\nfrom pip\nfrom npm\n");
}

#[tokio::test]
async fn a_host_is_refused_by_name_until_it_is_allowed_and_then_its_tls_is_left_alone() {
    let Network { computer, proxy, port, .. } = &Network::start().await;
    let curl = format!("curl -sSf --cacert origin.pem https://localhost:{port}/public");
    computer.refused("bash_tool", json!({"command": curl}), "sandbox.network can allow it").await;
    proxy.set_rules(Rules::new(["localhost"]).unwrap());
    assert_eq!(computer.bash(&curl).await, "public\n");
    computer
        .refused("bash_tool", json!({"command": format!("{curl} --noproxy '*'")}), "connect")
        .await;
}

#[tokio::test]
async fn a_server_in_the_sandbox_is_reached_with_no_rule() {
    let network = Network::start().await;
    let script = "echo inside > page; python3 -m http.server -b 127.0.0.1 8000 &> /dev/null &
                  until curl -sf localhost:8000/page; do sleep 0.05; done
                  curl -sSf --proxytunnel 127.0.0.1:8000/page";
    assert_eq!(network.computer.bash(script).await, "inside\ninside\n");
}
