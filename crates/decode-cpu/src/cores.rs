//! How many threads are worth running.

/// The physical cores that this process may use, without efficiency cores where it may use others.
///
/// Two threads on one core share its vector units, and a much slower core holds up the end of each phase of a pass.
/// Efficiency cores are known on Linux and macOS. The count keeps within the affinity mask and a container's quota.
pub fn performance_cores() -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    let cores = from_system().filter(|&cores| cores > 0).or_else(sysinfo::System::physical_core_count);
    cores.unwrap_or(allowed).clamp(1, allowed)
}

#[cfg(target_os = "linux")]
fn from_system() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/thread-self/status").ok()?;
    let mask = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
    sysfs::count(std::path::Path::new("/sys/devices"), &sysfs::listed(mask))
}

#[cfg(target_os = "macos")]
fn from_system() -> Option<usize> {
    use sysctl::{Ctl, Sysctl};

    // The levels are numbered from the fastest.
    Ctl::new("hw.perflevel0.physicalcpu").ok()?.value_string().ok()?.parse().ok()
}

#[cfg(not(any(target_os = "linux", target_os = "macos")))]
fn from_system() -> Option<usize> {
    None
}

#[cfg(target_os = "linux")]
mod sysfs {
    use std::collections::HashSet;
    use std::fs::read_to_string;
    use std::path::Path;

    /// ARM's little cores have up to about half the capacity of the fastest, and its middle ones 70% or more.
    const LEAST_CAPACITY_PERCENT: usize = 60;

    /// The performance cores among the `allowed` processors, as Linux describes them under `devices`.
    pub(super) fn count(devices: &Path, allowed: &[usize]) -> Option<usize> {
        let read = |cpu: usize, file| read_to_string(devices.join(format!("system/cpu/cpu{cpu}/{file}"))).ok();
        let mut cpus = allowed.to_vec();

        // Only Intel's hybrid processors have this list.
        let fast = listed(&read_to_string(devices.join("cpu_core/cpus")).unwrap_or_default());
        if cpus.iter().any(|cpu| fast.contains(cpu)) {
            cpus.retain(|cpu| fast.contains(cpu));
        }

        let capacity = |cpu| read(cpu, "cpu_capacity")?.trim().parse::<usize>().ok();
        let least = cpus.iter().filter_map(|&cpu| capacity(cpu)).max().unwrap_or(0) * LEAST_CAPACITY_PERCENT / 100;
        cpus.retain(|&cpu| capacity(cpu).is_none_or(|capacity| capacity >= least));

        let cores = cpus.iter().map(|&cpu| read(cpu, "topology/thread_siblings_list"));
        cores.collect::<Option<HashSet<_>>>().map(|cores| cores.len())
    }

    /// The processors in a list such as `0-3,8`.
    pub(super) fn listed(list: &str) -> Vec<usize> {
        let ranges = list.trim().split(',').filter_map(|range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            Some(first.parse::<usize>().ok()?..=last.parse().ok()?)
        });
        ranges.flatten().collect()
    }

    #[cfg(test)]
    mod tests {
        use tempfile::TempDir;

        use super::*;

        /// Each processor has the list of those on its core, and perhaps a capacity.
        fn machine(cpus: &[(&str, Option<usize>)], intel_cores: Option<&str>) -> TempDir {
            let devices = TempDir::new().unwrap();
            let write = |path: String, text: &str| {
                let path = devices.path().join(path);
                std::fs::create_dir_all(path.parent().unwrap()).unwrap();
                std::fs::write(path, format!("{text}\n")).unwrap();
            };
            for (cpu, (siblings, capacity)) in cpus.iter().enumerate() {
                write(format!("system/cpu/cpu{cpu}/topology/thread_siblings_list"), siblings);
                if let Some(capacity) = capacity {
                    write(format!("system/cpu/cpu{cpu}/cpu_capacity"), &capacity.to_string());
                }
            }
            if let Some(list) = intel_cores {
                write("cpu_core/cpus".into(), list);
            }
            devices
        }

        #[test]
        fn threads_of_one_core_count_once_within_the_mask() {
            let devices = machine(&["0,3", "1,4", "2,5", "0,3", "1,4", "2,5"].map(|list| (list, None)), None);
            let counts = [&[0, 1, 2, 3, 4, 5][..], &[0, 3], &[0, 4]].map(|mask| count(devices.path(), mask));
            assert_eq!(counts, [Some(3), Some(1), Some(2)]);
        }

        #[test]
        fn intels_efficiency_cores_count_only_when_no_other_is_allowed() {
            let cpus = ["0-1", "0-1", "2", "3", "4", "5"].map(|list| (list, None));
            let devices = machine(&cpus, Some("0-1,4"));
            let counts = [&[0, 1, 2, 3, 4, 5][..], &[1, 2, 3], &[2, 3, 5]].map(|mask| count(devices.path(), mask));
            assert_eq!(counts, [Some(2), Some(1), Some(3)]);
        }

        #[test]
        fn arms_middle_cores_count_and_its_little_ones_do_not() {
            let cpus = [("0", 380), ("1", 380), ("2", 780), ("3", 780), ("4", 1024)];
            let devices = machine(&cpus.map(|(list, capacity)| (list, Some(capacity))), None);
            let counts = [&[0, 1, 2, 3, 4][..], &[0, 1]].map(|mask| count(devices.path(), mask));
            assert_eq!(counts, [Some(3), Some(2)]);
        }

        #[test]
        fn a_machine_that_hides_its_topology_gives_no_count() {
            assert_eq!(count(machine(&[], None).path(), &[0, 1]), None);
        }
    }
}
