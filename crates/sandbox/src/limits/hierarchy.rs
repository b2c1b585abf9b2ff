//! Finding this process's own cgroup for a controller.

use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Version {
    V1,
    V2,
}

/// Reads the texts of `/proc/self/cgroup` and `/proc/self/mountinfo`. A controller that a v1
/// hierarchy has is never also in the unified one.
pub(super) fn own_cgroup(
    controller: &str,
    cgroups: &str,
    mounts: &str,
) -> Option<(Version, PathBuf)> {
    let names = |list: &str| list.split(',').any(|name| name == controller);
    let memberships = || cgroups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let (version, own) = match memberships().find(|(controllers, _)| names(controllers)) {
        Some((_, own)) => (Version::V1, own),
        None => (Version::V2, memberships().find(|(controllers, _)| controllers.is_empty())?.1),
    };
    mounts.lines().find_map(|line| {
        let (mount, filesystem) = line.split_once(" - ")?;
        let serves = match filesystem.split(' ').collect::<Vec<_>>()[..] {
            ["cgroup", _, options] => version == Version::V1 && names(options),
            ["cgroup2", ..] => version == Version::V2,
            _ => false,
        };
        let mut fields = mount.split(' ').skip(3);
        let (root, at) = (fields.next()?, fields.next()?);
        let beneath = Path::new(own).strip_prefix(root).ok().filter(|_| serves)?;
        Some((version, Path::new(at).join(beneath)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_sees_its_own_cgroup_as_the_root_of_the_mount() {
        let cgroups = "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc/inner\n0::/\n";
        let mounts = "1 0 0:1 /docker/abc /cg/memory rw - cgroup cgroup rw,memory\n\
                      2 0 0:2 /docker/abc /cg/cpu,cpuacct rw shared:1 - cgroup cgroup rw,cpu,cpuacct\n\
                      3 0 0:3 / /cg/unified rw - cgroup2 cgroup2 rw\n";
        assert_eq!(own_cgroup("memory", cgroups, mounts), Some((Version::V1, "/cg/memory".into())));
        assert_eq!(
            own_cgroup("cpu", cgroups, mounts).unwrap().1,
            Path::new("/cg/cpu,cpuacct/inner")
        );
    }

    #[test]
    fn the_unified_hierarchy_serves_every_controller() {
        let mounts = "1 0 0:1 / /cg rw shared:9 - cgroup2 cgroup2 rw,nsdelegate\n";
        let found = own_cgroup("cpu", "0::/system.slice/tollgate.service\n", mounts);
        assert_eq!(found, Some((Version::V2, "/cg/system.slice/tollgate.service".into())));
        assert_eq!(own_cgroup("cpu", "0::/\n", ""), None);
    }
}
