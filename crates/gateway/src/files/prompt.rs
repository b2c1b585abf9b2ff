//! Instructions for the model: its folders, its skills, its network, and how to link to files.

use tollgate_dispatch::Folder;

use super::access::FileRequest;
use crate::transport::problem::Problem;

const MAX_NAMED_UPLOADS: usize = 50;

pub(super) async fn text(request: FileRequest) -> Result<String, Problem> {
    let (access, _) = request.by_credential().await?;
    let uploads = access.list(Folder::Uploads, false).await?.files;
    let mut named: Vec<_> =
        uploads.iter().take(MAX_NAMED_UPLOADS).map(|file| format!("- {:?}\n", file.path)).collect();
    if uploads.len() > named.len() {
        named.push(format!("- and {} more\n", uploads.len() - named.len()));
    }
    let uploads = match named.is_empty() {
        true => "The user has uploaded nothing so far.\n".into(),
        false => format!("The user has uploaded:\n\n{}", named.concat()),
    };

    let snapshot = request.shared.catalog.snapshot();
    let own = snapshot.skills(access.workspace.account.as_str());
    let own = own
        .map(|skill| tollgate_skills::Skill::of_account(skill.name.as_str(), &skill.description));
    let skills = tollgate_skills::bundled().into_iter().chain(own);
    let skills: String =
        skills.map(|skill| format!("- {}: {}\n", skill.path, skill.description)).collect();

    let hosts = &access.gateway.settings.sandbox.network;
    let network = match &hosts[..] {
        [] => "It has no network.".into(),
        _ if hosts.iter().any(|host| host == "*") => "It can reach public hosts.".into(),
        _ => format!("It can reach only these hosts: {}.", hosts.join(", ")),
    };
    Ok(format!(
        include_str!("prompt.md"),
        network = network,
        uploads = uploads,
        skills = skills,
        file = access.links.workspace("files", "/PATH"),
        preview = access.links.workspace("preview", ""),
    ))
}
