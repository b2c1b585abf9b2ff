//! The skills that a sandbox sees.

use reqwest::Method;
use serde_json::json;

use crate::support::Node;

const SKILL: &str = "/v1/accounts/acme/skills/greet";

async fn put_skill(node: &Node, body: &str) {
    let folder = tempfile::tempdir().unwrap();
    let text = format!("---\nname: greet\ndescription: Greets.\n---\n{body}\n");
    std::fs::write(folder.path().join("SKILL.md"), text).unwrap();
    let mut tar = std::process::Command::new("tar");
    let archive = tar.args(["-cz", "SKILL.md"]).current_dir(&folder).output().unwrap().stdout;
    node.request(Method::PUT, SKILL)
        .body(archive)
        .send()
        .await
        .unwrap()
        .error_for_status()
        .unwrap();
}

#[tokio::test]
async fn an_accounts_skills_follow_the_catalog_and_no_other_account_sees_them() {
    let mut node = Node::start().await;
    let (client, other) =
        (node.tenant("acme", 100, json!({})).await, node.tenant("other", 100, json!({})).await);
    assert_eq!(client.bash("ls /mnt/skills/public | xargs").await.text(), "docx pdf pptx xlsx\n");
    for body in ["first", "second"] {
        put_skill(&node, body).await;
        assert_eq!(
            client.bash("tail -1 /mnt/skills/user/greet/SKILL.md").await.text().trim(),
            body
        );
    }
    assert!(client.bash("touch /mnt/skills/user/greet/x").await.text().contains("Read-only"));
    assert_eq!(other.bash("ls /mnt/skills/user").await.text(), "[No output]");

    node.delete(SKILL).await;
    node.restart().await;
    assert_eq!(client.bash("ls /mnt/skills/user").await.text(), "[No output]");
}
