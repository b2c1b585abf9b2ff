//! Real SeaweedFS and Jaeger, each on a loopback address of its own.

use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::support::{Cluster, client, eventually, tool};

pub struct Service {
    host: String,
    /// Its main one.
    pub port: u16,
    child: Child,
    _folder: TempDir,
}

impl Service {
    /// `HOST` in an argument stands for its address.
    fn start(program: &str, args: &[&str], port: u16) -> Self {
        let [a, b, c]: [u8; 3] = std::array::from_fn(|_| rand::random_range(1..255));
        let (host, folder) = (format!("127.{a}.{b}.{c}"), tempfile::tempdir().unwrap());
        let mut command = Command::new(tool(program));
        command.args(args.iter().map(|arg| arg.replace("HOST", &host)));
        command.env_clear().envs(S3_CREDENTIALS).current_dir(folder.path());
        let child = command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        Self { host, port, child, _folder: folder }
    }

    pub fn url(&self, port: u16, path: &str) -> String {
        format!("http://{}:{port}{path}", self.host)
    }

    /// It takes its ports on 127.0.0.1 too, and 10,000 above them, so they are drawn from a range
    /// that the kernel does not hand out.
    pub async fn seaweedfs() -> Self {
        let ports = rand::random_range(4_500..5_500) * 4;
        let [s3, master, filer, volume] = [0, 1, 2, 3].map(|offset| ports + offset);
        let args = format!(
            "server -dir=. -ip=HOST -ip.bind=HOST -master.port={master} -master.telemetry=false \
             -master.volumeSizeLimitMB=64 -volume.port={volume} -volume.max=30 -volume.minFreeSpace=0 \
             -filer.port={filer} -filer.localSocket=filer.sock \
             -s3 -s3.port={s3} -s3.ip.bind=HOST -s3.localSocket=s3.sock -s3.port.iceberg=0"
        );
        let service =
            Self::start("conda/bin/weed", &args.split_whitespace().collect::<Vec<_>>(), s3);
        // A first object makes the bucket, and proves that there is a volume for it.
        let stores = async || {
            let mut curl = tokio::process::Command::new("curl");
            curl.args([
                "-sf",
                "--noproxy",
                "*",
                "-m",
                "5",
                "-X",
                "PUT",
                "-d",
                "x",
                "--aws-sigv4",
                "aws:amz:us-east-1:s3",
            ]);
            curl.args([
                "-H",
                "x-amz-content-sha256: UNSIGNED-PAYLOAD",
                "-u",
                &S3_CREDENTIALS.map(|(_, value)| value).join(":"),
            ]);
            curl.arg(service.url(s3, "/tollgate/first"))
                .status()
                .await
                .unwrap()
                .success()
                .then_some(())
        };
        eventually("SeaweedFS stores an object", stores).await;
        service
    }

    /// Has the cluster's nodes save their workspaces in this SeaweedFS.
    pub fn stores_for(&self, cluster: Cluster) -> Cluster {
        let cluster =
            S3_CREDENTIALS.iter().fold(cluster, |cluster, (name, value)| cluster.env(name, *value));
        cluster
            .env("AWS_ENDPOINT_URL", self.url(self.port, ""))
            .env("TOLLGATE_OBJECT_STORE", "s3://tollgate/a/prefix")
    }

    pub async fn jaeger() -> Self {
        let args = [
            "--admin.http.host-port=HOST:14269",
            "--collector.grpc-server.host-port=HOST:14250",
            "--collector.http-server.host-port=HOST:14268",
            "--collector.zipkin.host-port=HOST:9411",
            "--http-server.host-port=HOST:5778",
            "--processor.jaeger-binary.server-host-port=HOST:6832",
            "--processor.jaeger-compact.server-host-port=HOST:6831",
            "--processor.zipkin-compact.server-host-port=HOST:5775",
            "--query.grpc-server.host-port=HOST:16685",
            "--query.http-server.host-port=HOST:16686",
            "--reporter.grpc.host-port=HOST:14250",
        ];
        let service = Self::start("conda/bin/jaeger-all-in-one", &args, 16686);
        let answers = async || {
            client::http().get(service.url(service.port, "/api/services")).send().await.ok()
        };
        eventually("Jaeger answers", answers).await;
        service
    }
}

const S3_CREDENTIALS: [(&str, &str); 2] =
    [("AWS_ACCESS_KEY_ID", "tests"), ("AWS_SECRET_ACCESS_KEY", "only-the-tests-know-this")];

impl Drop for Service {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        // SeaweedFS puts these in /tmp whatever it is told.
        for (role, port) in ["s3", "master", "filer", "volume"].iter().zip(self.port + 10_000..) {
            let _ = std::fs::remove_file(format!("/tmp/seaweedfs-{role}-grpc-{port}.sock"));
        }
    }
}
