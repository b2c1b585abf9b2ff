//! Giving up privilege. All of it is inherited, and none of it can be undone.

use std::io;

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError, RulesetStatus,
    Scope, path_beneath_rules,
};
use rustix::process::{
    DumpableBehavior, Gid, Resource, Rlimit, Uid, getrlimit, set_dumpable_behavior, setrlimit,
};
use rustix::thread::{
    CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities,
    set_no_new_privs, set_thread_res_gid, set_thread_res_uid,
};

use super::seccomp;
use crate::error::Context;
use crate::protocol::Claim;
use crate::spec::INSIDE_ID;
use crate::{HOME, OUTPUTS, SCRATCH, Spec};

/// The agent and a command's own worker do not count against the tenant's processes.
const OWN_PROCESSES: u64 = 2;
/// Workers may pass the limit by this many, so that a sandbox which has reached it can still run
/// the command that kills something.
const SPARE_PROCESSES: u64 = 64;
const MAX_OPEN_FILES: u64 = 16384;

/// Capabilities in the new user namespace survive this, because it has no root to leave.
pub fn become_sandbox_user() -> io::Result<()> {
    let (user, group) = (Uid::from_raw(INSIDE_ID), Gid::from_raw(INSIDE_ID));
    set_thread_res_gid(group, group, group).to("take the sandbox's group")?;
    set_thread_res_uid(user, user, user).to("take the sandbox's user")
}

/// No program that this process runs can gain one. It keeps its own until it is confined.
pub fn withhold_capabilities() -> io::Result<()> {
    for bit in 0..u64::BITS {
        match remove_capability_from_bounding_set(CapabilitySet::from_bits_retain(1 << bit)) {
            // Past the last capability that this kernel has.
            Err(rustix::io::Errno::INVAL) => break,
            removed => removed.to("drop capabilities")?,
        }
    }
    Ok(())
}

/// The kernel counts processes for each user namespace, so this limit needs no cgroup.
pub fn max_processes(spec: &Spec) -> u64 {
    within_hard_limit(Resource::Nproc, spec.processes.saturating_add(OWN_PROCESSES))
}

fn within_hard_limit(resource: Resource, wanted: u64) -> u64 {
    getrlimit(resource).maximum.map_or(wanted, |hard| hard.min(wanted))
}

/// Returns whether Landlock is in force.
pub fn confine(claim: &Claim) -> io::Result<bool> {
    let limits = [
        (Resource::Nproc, Some(max_processes(&claim.spec).saturating_add(SPARE_PROCESSES))),
        (Resource::Nofile, Some(MAX_OPEN_FILES)),
        (Resource::Core, Some(0)),
        (Resource::Fsize, claim.max_file_bytes),
    ];
    for (resource, wanted) in limits {
        if let Some(limit) = wanted.map(|wanted| within_hard_limit(resource, wanted)) {
            setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) })?;
        }
    }

    let none = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    set_no_new_privs(true)?;
    // Commands run as the same user, and must not reach this process's memory or sockets.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;

    let landlock = restrict_paths().map_err(io::Error::other).to("apply Landlock")?;
    seccomp::apply().map_err(io::Error::other).to("apply the seccomp filter")?;
    Ok(landlock != RulesetStatus::NotEnforced)
}

fn restrict_paths() -> Result<RulesetStatus, RulesetError> {
    let abi = ABI::V6;
    let status = Ruleset::default()
        .handle_access(AccessFs::from_all(abi))?
        .scope(Scope::from_all(abi))?
        .create()?
        .add_rules(path_beneath_rules(["/"], AccessFs::from_read(abi)))?
        .add_rules(path_beneath_rules([HOME, OUTPUTS, SCRATCH, "/dev"], AccessFs::from_all(abi)))?
        .restrict_self()?;
    Ok(status.ruleset)
}
