//! Child processes that do not outlive their test.

use std::collections::BTreeSet;
use std::fs::File;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Mutex, PoisonError};

/// A child process that is killed on drop.
pub struct Process(Mutex<Child>);

impl Process {
    /// Starts `command`, appending its output to `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let log = File::options().create(true).append(true).open(log).expect("a writable log");
        command.stdin(Stdio::null()).stdout(log.try_clone().expect("a second handle")).stderr(log);
        match command.spawn() {
            Ok(child) => Self(Mutex::new(child)),
            Err(error) => panic!(
                "cannot start {}: {error}. The live tests need etcd and the Kubernetes servers on PATH; \
                 scripts/test installs them and runs every test",
                command.get_program().display()
            ),
        }
    }

    /// Sends a signal such as `TERM`.
    pub fn signal(&self, name: &str) {
        let id = self.0.lock().unwrap_or_else(PoisonError::into_inner).id();
        let sent = Command::new("sh").args(["-c", "kill -s \"$0\" \"$1\"", name, &id.to_string()]).status();
        assert!(sent.is_ok_and(|status| status.success()), "cannot signal process {id}");
    }

    /// How the process ended, if it has.
    pub fn exit_status(&self) -> Option<ExitStatus> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).try_wait().expect("the state of a child")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let child = self.0.get_mut().unwrap_or_else(PoisonError::into_inner);
        // Fails only if the child is already gone.
        let _ = child.kill().and_then(|()| child.wait());
    }
}

/// A loopback port that is free now, and that this process has not handed out before.
pub fn free_port() -> u16 {
    static HANDED_OUT: Mutex<BTreeSet<u16>> = Mutex::new(BTreeSet::new());
    loop {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).expect("a loopback port");
        let port = listener.local_addr().expect("a bound address").port();
        if HANDED_OUT.lock().unwrap_or_else(PoisonError::into_inner).insert(port) {
            return port;
        }
    }
}
