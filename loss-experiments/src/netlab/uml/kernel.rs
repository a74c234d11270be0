//! Builds the kernel of the `uml` backend, and keeps it in the user's cache.

use std::{
    env,
    fs::{self, File},
    io::{BufRead, BufReader, Seek},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::{
        atomic::{AtomicBool, Ordering},
        mpsc::{RecvTimeoutError, channel},
    },
    thread,
    time::Duration,
};

use itertools::Itertools;
use rustix::{
    fs::{FlockOperation, flock},
    io::Errno,
    process::{Pid, Signal, kill_process_group},
};
use sha2::{Digest, Sha256};
use tracing::debug;

use crate::{LabError, files, netlab::runner::Halt, tools::Tool};

const CONFIG: &str = include_str!("kernel.config");
/// Debian 12 and 13 both have it.
const PACKAGE: &str = "linux-source-6.12";
/// Before it, the guest's clock runs on while the host is slow to read its output.
const MIN_VERSION: (u32, u32) = (6, 12);
/// About how many lines `make` prints.
const BUILD_STEPS: usize = 1_300;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// What a build is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// Another build has the cache.
    Waiting,
    /// It unpacks the source.
    Unpacking,
    /// It applies the configuration.
    Configuring,
    /// It compiles.
    Compiling {
        /// The steps that are done.
        done: usize,
        /// An estimate of all.
        steps: usize,
    },
}

/// Where the kernel is, if it has been built.
pub fn path() -> Result<PathBuf, LabError> {
    let path = cached_path()?;
    if !path.is_file() {
        let why =
            "the uml backend needs its kernel; build it once with `transport-lab kernel build`";
        return Err(LabError::Unavailable(why.to_owned()));
    }
    Ok(path)
}

/// Builds the kernel from a tree or a tarball, which it does not change, and gives its path. Without
/// a `source` it takes Debian's, unless the cache has the kernel. `None` if it is interrupted.
pub fn build(
    source: Option<&Path>,
    interrupt: &AtomicBool,
    mut on_progress: impl FnMut(Stage),
) -> Result<Option<PathBuf>, LabError> {
    let kernel = cached_path()?;
    if source.is_none() && kernel.is_file() {
        return Ok(Some(kernel));
    }
    let mut build = Build {
        folder: kernel.with_file_name("kernel-build"),
        interrupt,
        on_progress: &mut on_progress,
    };
    let outcome = build.run(source, &kernel);
    Halt::unless_interrupted(outcome.map(|()| kernel))
}

/// It is named for the configuration, so that a version that changes it builds its own.
fn cached_path() -> Result<PathBuf, LabError> {
    let variable = |name| {
        env::var_os(name)
            .map(PathBuf::from)
            .filter(|it| it.is_absolute())
    };
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let cache = cache.ok_or_else(|| {
        let why =
            "set HOME or XDG_CACHE_HOME, under which `transport-lab kernel build` keeps the kernel";
        LabError::Unavailable(why.to_owned())
    })?;
    let hash = format!("{:x}", Sha256::digest(options().join("\n")));
    Ok(cache.join(format!("transport-lab/linux-{}", &hash[..8])))
}

fn options() -> impl Iterator<Item = &'static str> {
    CONFIG.lines().filter(|line| line.starts_with("CONFIG_"))
}

/// The source to build from, once all that the build needs is installed.
fn check_needs(named: Option<&Path>) -> Result<PathBuf, LabError> {
    if env::consts::ARCH != "x86_64" {
        let why = "User-Mode Linux runs on x86-64 alone";
        return Err(LabError::Unavailable(why.to_owned()));
    }
    let source = match named {
        Some(path) => fs::canonicalize(path).map_err(|error| bad_source(path, error))?,
        None => Path::new("/usr/src").join(format!("{PACKAGE}.tar.xz")),
    };
    let tools = Tool::FOR_KERNEL.iter().filter(|tool| tool.find().is_err());
    let mut missing: Vec<_> = tools.map(|tool| tool.package).unique().collect();
    if !source.exists() {
        missing.push(PACKAGE);
    }
    if !missing.is_empty() {
        return Err(LabError::Unavailable(format!(
            "building the kernel needs more packages; on Debian: sudo apt-get install {}",
            missing.join(" ")
        )));
    }
    Ok(source)
}

fn bad_source(path: &Path, why: impl std::fmt::Display) -> LabError {
    LabError::BadInput(format!("cannot build from {}: {why}", path.display()))
}

/// From the Makefile at the top of `tree`.
fn version(tree: &Path) -> Option<(u32, u32)> {
    let makefile = fs::read_to_string(tree.join("Makefile")).ok()?;
    let number = |name| {
        let mut values = makefile.lines().filter_map(|line| line.strip_prefix(name));
        values.next()?.trim().parse().ok()
    };
    Some((number("VERSION =")?, number("PATCHLEVEL =")?))
}

struct Build<'a> {
    /// For the unpacked source and the objects.
    folder: PathBuf,
    interrupt: &'a AtomicBool,
    on_progress: &'a mut dyn FnMut(Stage),
}

impl Build<'_> {
    fn run(&mut self, named: Option<&Path>, kernel: &Path) -> Result<(), Halt> {
        let source = check_needs(named)?;
        let _lock = self.lock(&files::folder_of(kernel))?;
        if named.is_none() && kernel.is_file() {
            return Ok(());
        }
        // What a killed build has left.
        let _ = fs::remove_dir_all(&self.folder);
        let outcome = self.compile(&source, kernel);
        let _ = fs::remove_dir_all(&self.folder);
        outcome
    }

    fn lock(&mut self, cache: &Path) -> Result<File, Halt> {
        let lock = fs::create_dir_all(cache).and_then(|()| File::open(cache));
        let lock = lock.map_err(|error| files::cannot_write(cache, &error))?;
        while flock(&lock, FlockOperation::NonBlockingLockExclusive) == Err(Errno::WOULDBLOCK) {
            (self.on_progress)(Stage::Waiting);
            if self.interrupt.load(Ordering::Relaxed) {
                return Err(Halt::Interrupted);
            }
            thread::sleep(POLL_INTERVAL);
        }
        Ok(lock)
    }

    fn compile(&mut self, source: &Path, kernel: &Path) -> Result<(), Halt> {
        let objects = self.folder.join("objects");
        fs::create_dir_all(&objects).map_err(|error| files::cannot_write(&objects, &error))?;
        let tree = self.unpack(source)?;
        match version(&tree) {
            None => return Err(bad_source(source, "it is not the source of Linux").into()),
            Some((major, minor)) if (major, minor) < MIN_VERSION => {
                let why = format!("it is Linux {major}.{minor}, and 6.12 or later is needed");
                return Err(bad_source(source, why).into());
            }
            Some(_) => {}
        }
        let make = || {
            let mut command = Tool::MAKE.command()?;
            command
                .current_dir(&tree)
                .arg("ARCH=um")
                .env("KBUILD_OUTPUT", &objects)
                .env_remove("MAKEFLAGS");
            Ok::<_, LabError>(command)
        };

        let wanted = self.folder.join("kernel.config");
        fs::write(&wanted, CONFIG)?;
        let mut configure = make()?;
        configure
            .env("KCONFIG_ALLCONFIG", wanted)
            .arg("allnoconfig");
        self.step(configure, |_| Stage::Configuring)?;
        let in_force = fs::read_to_string(objects.join(".config"))?;
        let lacking = options().filter(|option| !in_force.lines().contains(option));
        let lacking = lacking.collect_vec();
        if !lacking.is_empty() {
            return Err(bad_source(source, format!("it lacks {}", lacking.join(", "))).into());
        }

        let jobs = thread::available_parallelism().map_or(1, usize::from);
        let mut compile = make()?;
        compile.arg(format!("--jobs={jobs}")).arg("linux");
        self.step(compile, |done| Stage::Compiling {
            done,
            steps: BUILD_STEPS.max(done + 1),
        })?;
        Ok(fs::rename(objects.join("vmlinux"), kernel)?)
    }

    fn unpack(&mut self, source: &Path) -> Result<PathBuf, Halt> {
        if source.is_dir() {
            return Ok(source.to_owned());
        }
        let tree = self.folder.join("source");
        fs::create_dir(&tree)?;
        let mut tar = Tool::TAR.command()?;
        tar.current_dir(&tree)
            .args(["--extract", "--strip-components=1", "--no-same-owner"])
            // Half a gigabyte that no build of UML reads.
            .args(["--exclude=*/drivers/gpu/*.[ch]", "--exclude=*/boot/dts"])
            .arg("--file")
            .arg(source);
        match self.step(tar, |_| Stage::Unpacking) {
            Err(Halt::Error(error)) => Err(bad_source(source, error).into()),
            outcome => outcome.map(|()| tree),
        }
    }

    /// Runs `command`. `stage` is given the number of lines that it has printed.
    fn step(&mut self, mut command: Command, stage: impl Fn(usize) -> Stage) -> Result<(), Halt> {
        debug!(?command, "running");
        let mut errors = tempfile::tempfile_in(&self.folder)?;
        // If this process is killed, the next line that `make` prints ends it too.
        let mut child = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(errors.try_clone()?)
            .process_group(0)
            .spawn()?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        let (sender, lines) = channel();
        thread::spawn(move || output.split(b'\n').try_for_each(|_| sender.send(())));
        let mut done = 0;
        loop {
            (self.on_progress)(stage(done));
            if self.interrupt.load(Ordering::Relaxed) {
                let _ = kill_process_group(Pid::from_child(&child), Signal::KILL);
                child.wait()?;
                return Err(Halt::Interrupted);
            }
            match lines.recv_timeout(POLL_INTERVAL) {
                Ok(()) => done += 1,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        let status = child.wait()?;
        if status.success() {
            return Ok(());
        }
        errors.rewind()?;
        let errors = BufReader::new(errors).lines().map_while(Result::ok);
        let last = errors.tail(15).join("\n");
        let program = Path::new(command.get_program()).display();
        Err(LabError::Failed(format!("{program} failed ({status}):\n{last}")).into())
    }
}
