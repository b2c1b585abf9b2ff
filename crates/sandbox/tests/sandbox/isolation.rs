use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use tokio_util::sync::CancellationToken;
use tollgate_sandbox::{Mount, PROXY_PORT, Spec, files};

use crate::node::*;

#[tokio::test]
async fn a_host_file_is_out_of_reach_by_path_and_by_link() {
    let node = Node::start().await;
    let marker = tempfile::NamedTempFile::new().unwrap();
    marker.as_file().set_permissions(std::fs::Permissions::from_mode(0o666)).unwrap();
    let (path, sandbox) = (marker.path().display(), node.open("c").await);
    for prefix in ["", "/..", "/proc/1/root", "/proc/self/root"] {
        fails(&sandbox, &format!("cat {prefix}{path}")).await;
    }
    fails(&sandbox, &format!("ls {}", node.data.path().display())).await;
    ok(&sandbox, &format!("ln -s {path} link")).await;
    let write = files::Write { path: "link".into(), data: "x".into(), append: true };
    let _ = sandbox.file(write, &CancellationToken::new()).await;
    assert_eq!(marker.as_file().metadata().unwrap().len(), 0);
}

#[tokio::test]
async fn only_the_workspace_and_scratch_can_be_written() {
    let node = Node::start().await;
    let skills = node.data.path().join("skills");
    std::fs::create_dir(&skills).unwrap();
    std::fs::set_permissions(&skills, std::fs::Permissions::from_mode(0o777)).unwrap();
    let mounts = vec![Mount { host: skills.clone(), inside: "/mnt/skills/public".into() }];
    let sandbox = node.open_with("c", &Spec { mounts, ..Spec::default() }).await;
    std::fs::write(skills.join("SKILL.md"), "added later").unwrap();
    assert_eq!(ok(&sandbox, "cat /mnt/skills/public/SKILL.md").await, "added later");
    for folder in
        ["/", "/usr", "/etc", "/dev", "/mnt/user-data/uploads", "/mnt/skills", "/mnt/skills/public"]
    {
        assert!(
            fails(&sandbox, &format!("touch {folder}/marker")).await.contains("Read-only"),
            "{folder}"
        );
    }
    ok(&sandbox, "touch {~,/tmp,/var/tmp,/dev/shm,/mnt/user-data/outputs}/marker").await;
}

#[tokio::test]
async fn a_command_has_no_privilege_and_none_of_the_nodes_environment() {
    let node = Node::start().await;
    let sandbox = node.open("c").await;
    let status =
        ok(&sandbox, "grep -E '^(Cap|NoNewPrivs|Seccomp:)' /proc/self/status | cut -f2").await;
    assert_eq!(status, "0000000000000000\n".repeat(5) + "1\n2\n");
    let map = ok(&sandbox, "cat /proc/self/uid_map").await;
    assert!(
        matches!(map.split_whitespace().collect::<Vec<_>>()[..], ["1000", host, "1"] if host != "0"),
        "{map}"
    );
    assert_eq!(
        ok(&sandbox, "compgen -e | xargs").await,
        "HOME LANG LOGNAME NPM_CONFIG_PREFIX PATH PIP_BREAK_SYSTEM_PACKAGES PWD SHELL SHLVL USER\n"
    );
    assert!(fails(&sandbox, "unshare --user true").await.contains("not permitted"));
    for process in ["1", "$PPID"] {
        fails(&sandbox, &format!("cat /proc/{process}/environ")).await;
        fails(&sandbox, &format!("ls /proc/{process}/fd")).await;
    }
}

#[tokio::test]
async fn risky_system_calls_are_refused() {
    let node = Node::start().await;
    let sandbox = node.open("c").await;
    let calls = [
        (libc::SYS_clone, libc::CLONE_NEWUSER, libc::EPERM),
        (libc::SYS_clone3, 0, libc::ENOSYS),
        (libc::SYS_io_uring_setup, 0, libc::EPERM),
        (libc::SYS_keyctl, 0, libc::EPERM),
        (libc::SYS_socket, libc::AF_VSOCK, libc::EPERM),
        (libc::SYS_getpid | 0x4000_0000, 0, libc::ENOSYS),
    ];
    for (call, argument, errno) in calls {
        let command = format!("perl -e 'syscall({call}, {argument}, 0, 0, 0, 0); print $!+0'");
        assert_eq!(ok(&sandbox, &command).await, errno.to_string(), "call {call}");
    }
}

#[tokio::test]
async fn the_proxys_listener_is_the_only_way_out() {
    let node = Node::start().await;
    let sandbox = node.open("c").await;
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    assert!(
        fails(&sandbox, &format!("exec 3<>/dev/tcp/127.0.0.1/{port}")).await.contains("refused")
    );
    assert_eq!(ok(&sandbox, "tail -n +3 /proc/net/dev | cut -d: -f1 | xargs").await, "lo\n");

    let name = format!("tollgate-test-{port}");
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    assert!(!ok(&sandbox, "cat /proc/net/unix").await.contains(&name));

    let proxy = sandbox.take_proxy_listener().unwrap();
    let answering = std::thread::spawn(move || {
        let (mut stream, mut heard) = (proxy.accept().unwrap().0, [0; 3]);
        stream.read_exact(&mut heard).unwrap();
        stream.write_all(&heard).unwrap();
    });
    assert_eq!(
        ok(&sandbox, &format!("exec 3<>/dev/tcp/127.0.0.1/{PROXY_PORT}; echo hi >&3; cat <&3"))
            .await,
        "hi\n"
    );
    answering.join().unwrap();
}

#[tokio::test]
async fn sandboxes_share_no_files_and_no_processes() {
    let node = Node::start().await;
    let (one, two) = (node.open("one").await, node.open("two").await);
    ok(&one, "touch {~,/tmp,/dev/shm,/mnt/user-data/outputs}/marker; sleep 1000 &").await;
    until_running(&one, "sleep 1000").await;
    assert_eq!(ok(&two, "find /home /tmp /dev/shm /mnt -name marker").await, "");
    assert!(!ok(&two, "cat /proc/[0-9]*/comm").await.contains("sleep"));
    run(&two, "kill -KILL -1").await;
    assert_eq!(running(&one).await, ["sleep 1000"]);
}

#[tokio::test]
async fn an_image_folder_takes_the_place_of_the_hosts_programs() {
    let image = tempfile::tempdir().unwrap();
    let script = "chmod 755 .; mkdir -p usr/bin etc opt home/builder; ln -s usr/bin bin; echo image > etc/flavour; \
                  echo > etc/passwd; cp /bin/bash usr/bin; \
                  ldd /bin/bash | grep -o '/[^ ]*' | xargs cp -L --parents -t .";
    let built = std::process::Command::new("/bin/sh")
        .args(["-ec", script])
        .current_dir(image.path())
        .status();
    assert!(built.unwrap().success());
    let node = Node::start_with(|config| config.image = Some(image.path().into())).await;
    let sandbox = node.sandboxes.open(&id("a", "c"), &Spec::default()).await.unwrap();
    let text =
        ok(&sandbox, "echo $(</etc/flavour) /usr/bin/* /home/* /op* ~assistant; ! 2>&- > /opt/x")
            .await;
    assert_eq!(text, "image /usr/bin/bash /home/assistant /opt /home/assistant\n");
}
