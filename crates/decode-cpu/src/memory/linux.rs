//! The least room that the machine, the process's cgroups and its resource limits leave.

use std::path::Path;

type Read<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// Where one version of cgroups keeps its figures.
struct Hierarchy {
    root: &'static str,
    limit: &'static str,
    usage: &'static str,
    /// The keys of cached files in `memory.stat`. They count as used, but the kernel drops them before it refuses.
    cached: [&'static str; 2],
}

const VERSION_1: Hierarchy = Hierarchy {
    root: "/sys/fs/cgroup/memory",
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    cached: ["total_inactive_file ", "total_active_file "],
};

const VERSION_2: Hierarchy = Hierarchy {
    root: "/sys/fs/cgroup",
    limit: "memory.max",
    usage: "memory.current",
    cached: ["inactive_file ", "active_file "],
};

pub(super) fn free(read: Read<'_>) -> Option<u64> {
    let text = |path: &str| read(Path::new(path)).unwrap_or_default();
    let (limits, status) = (text("/proc/self/limits"), text("/proc/self/status"));
    let mut rooms = vec![number_after("MemAvailable:", &text("/proc/meminfo")).map(|kib| kib * 1024)];
    for (limit, usage) in [("Max address space", "VmSize:"), ("Max data size", "VmData:")] {
        let used = number_after(usage, &status).unwrap_or(0) * 1024;
        rooms.push(number_after(limit, &limits).map(|limit| limit.saturating_sub(used)));
    }
    for line in text("/proc/self/cgroup").lines() {
        let (hierarchy, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (VERSION_2, group),
            [_, controllers, group] if controllers.split(',').any(|name| name == "memory") => (VERSION_1, group),
            _ => continue,
        };
        // Every enclosing group's limit holds too. A container sees only its own, at the root.
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        rooms.extend(groups.map(|group| hierarchy.room(group, read)));
    }
    rooms.into_iter().flatten().min()
}

impl Hierarchy {
    fn room(&self, group: &Path, read: Read<'_>) -> Option<u64> {
        let text = |file: &str| read(&Path::new(self.root).join(group).join(file));
        let (limit, usage) = (number_after("", &text(self.limit)?)?, number_after("", &text(self.usage)?)?);
        let statistics = text("memory.stat").unwrap_or_default();
        let cached = self.cached.iter().filter_map(|key| number_after(key, &statistics)).sum();
        Some(limit.saturating_sub(usage.saturating_sub(cached)))
    }
}

/// The first word after `key` on the line that starts with it. "max" and "unlimited" are no number, and so no limit.
fn number_after(key: &str, text: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEMORY: (&str, &str) = ("/proc/meminfo", "MemTotal: 9000 kB\nMemFree: 10 kB\nMemAvailable:   8000 kB\n");

    fn free_with(files: &[(&str, &str)]) -> Option<u64> {
        free(&|path| files.iter().find(|(name, _)| Path::new(name) == path).map(|(_, text)| text.to_string()))
    }

    #[test]
    fn with_no_limit_the_room_is_the_available_memory() {
        let limits = ("/proc/self/limits", "Max address space   unlimited   unlimited   bytes\n");
        let group = [("/proc/self/cgroup", "0::/\n"), ("/sys/fs/cgroup/memory.max", "max\n")];
        let usage = ("/sys/fs/cgroup/memory.current", "5\n");
        assert_eq!(free_with(&[MEMORY, limits, group[0], group[1], usage]), Some(8000 * 1024));
        assert_eq!(free_with(&[]), None);
    }

    #[test]
    fn a_resource_limit_counts_what_is_already_mapped() {
        let status = ("/proc/self/status", "VmSize:\t  3 kB\nVmData:\t  1 kB\n");
        for (limits, room) in [("Max address space  5000  9000  bytes", 1928), ("Max data size  5000  9000", 3976)] {
            assert_eq!(free_with(&[MEMORY, status, ("/proc/self/limits", limits)]), Some(room));
        }
    }

    #[test]
    fn an_enclosing_cgroup_limits_too_and_cached_files_are_free() {
        let version_2 = [
            MEMORY,
            ("/proc/self/cgroup", "0::/outer/inner\n"),
            ("/sys/fs/cgroup/outer/inner/memory.max", "9000\n"),
            ("/sys/fs/cgroup/outer/inner/memory.current", "100\n"),
            ("/sys/fs/cgroup/outer/memory.max", "5000\n"),
            ("/sys/fs/cgroup/outer/memory.current", "4000\n"),
            ("/sys/fs/cgroup/outer/memory.stat", "anon 1000\ninactive_file 2000\nactive_file 500\n"),
        ];
        assert_eq!(free_with(&version_2), Some(3500));
        let version_1 = [
            MEMORY,
            ("/proc/self/cgroup", "5:cpu:/\n4:memory:/docker/abc\n0::/\n"),
            ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "5000\n"),
            ("/sys/fs/cgroup/memory/memory.usage_in_bytes", "4000\n"),
            ("/sys/fs/cgroup/memory/memory.stat", "inactive_file 7\ntotal_inactive_file 300\n"),
        ];
        assert_eq!(free_with(&version_1), Some(1300));
    }
}
