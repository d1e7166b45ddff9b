//! Large allocations, which may fail, and how much room there is for them.

use memmap2::MmapMut;
use rayon::prelude::*;
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::Error;

/// Zeroed, page-aligned memory, on huge pages where the system has them: streaming then misses the TLB far less.
pub(crate) fn allocate(bytes: usize) -> Result<MmapMut, Error> {
    let memory = MmapMut::map_anon(bytes).map_err(|cause| Error::Memory { bytes, cause })?;
    #[cfg(target_os = "linux")]
    let _ = memory.advise(memmap2::Advice::HugePage);
    Ok(memory)
}

/// The same, which all the threads of a running pass have touched. The system can take milliseconds to supply each
/// megabyte, above all in a virtual machine, and one thread would otherwise wait for all of that while the rest stand idle.
pub(crate) fn allocate_resident(bytes: usize) -> Result<MmapMut, Error> {
    const PAGE: usize = 4 << 10;
    const HUGE_PAGE: usize = 2 << 20;
    let mut memory = allocate(bytes)?;
    if rayon::current_thread_index().is_some() {
        memory.par_chunks_mut(HUGE_PAGE).for_each(|part| part.iter_mut().step_by(PAGE).for_each(|byte| *byte = 0));
    }
    Ok(memory)
}

/// The bytes of memory that this process can still take, within its container's limit and its own.
pub fn free_memory() -> usize {
    /// For a system that does not say. It is little enough for a laptop, and holds a long chat with a small model.
    const ASSUMED: u64 = 4 << 30;
    let mut system = System::new();
    system.refresh_memory();
    let free = if system.total_memory() == 0 { ASSUMED } else { room(&mut system) };
    usize::try_from(free).unwrap_or(usize::MAX)
}

/// The bytes that this process has resident, and those that it has mapped.
fn own_use(system: &mut System) -> (u64, u64) {
    let (pid, memory) = (Pid::from_u32(std::process::id()), ProcessRefreshKind::nothing().with_memory());
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), false, memory);
    system.process(pid).map_or((0, 0), |process| (process.memory(), process.virtual_memory()))
}

/// Other systems compress or page out what other programs hold, so what they call available says little.
#[cfg(not(target_os = "linux"))]
fn room(system: &mut System) -> u64 {
    let (resident, _) = own_use(system);
    system.total_memory().saturating_sub(resident)
}

/// The least that the machine, the container and the process's own limits leave.
#[cfg(target_os = "linux")]
fn room(system: &mut System) -> u64 {
    use rustix::process::{Resource, getrlimit};

    let (resident, mapped) = own_use(system);
    let limits_and_uses = [
        // A container's own figure for free memory leaves out cached files, such as the model's, which give way.
        system.cgroup_limits().map(|container| (container.total_memory, container.rss)),
        job_limit().map(|limit| (limit, resident)),
        getrlimit(Resource::As).current.map(|limit| (limit, mapped)),
        getrlimit(Resource::Data).current.map(|limit| (limit, resident)),
    ];
    let rooms = limits_and_uses.into_iter().flatten().map(|(limit, used)| limit.saturating_sub(used));
    rooms.fold(system.available_memory(), u64::min)
}

/// The limit of a group below the root, as systemd and Slurm set one. `sysinfo` reads it only with Rust 1.95.
#[cfg(target_os = "linux")]
fn job_limit() -> Option<u64> {
    use std::fs::read_to_string;

    let groups = read_to_string("/proc/self/cgroup").ok()?;
    let group = std::path::Path::new("/sys/fs/cgroup").join(groups.lines().find_map(|line| line.strip_prefix("0::/"))?);
    group.ancestors().filter_map(|group| read_to_string(group.join("memory.max")).ok()?.trim().parse().ok()).min()
}
