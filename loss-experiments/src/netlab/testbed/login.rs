//! Starts a program on a host as Ansible would log in to it, but keeps its standard input and output.

use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use super::ansible::text;

/// Caps Ansible's `timeout`, so that ssh gives a host up within the minute that the lab waits for it.
const MAX_SILENCE_S: u64 = 45;

/// How to log in to a host, from the inventory and Ansible's configuration.
#[derive(Debug, Clone, Deserialize)]
pub(super) struct Login {
    connection: String,
    has_password: bool,
    r#become: Become,
    host: Value,
    /// The options of Ansible's `ssh` plugin.
    settings: Value,
}

#[derive(Debug, Clone, Deserialize)]
struct Become {
    is_on: bool,
    method: String,
    user: Value,
}

impl Login {
    pub fn is_local(&self) -> bool {
        self.connection.ends_with("local")
    }

    pub fn become_user(&self) -> Option<String> {
        let Become { is_on, user, .. } = &self.r#become;
        is_on.then(|| text(user).unwrap_or("root".to_owned()))
    }

    pub fn obstacle(&self) -> Option<String> {
        let connection = self.connection.as_str();
        let Become { is_on, method, .. } = &self.r#become;
        let is_ssh = ["ssh", "smart", "ansible.builtin.ssh"].contains(&connection);
        if !is_ssh && !self.is_local() {
            Some(format!(
                "has the connection {connection}, and the lab needs ssh or local"
            ))
        } else if *is_on && !method.ends_with("sudo") {
            Some(format!(
                "has the become method {method}, and the lab needs sudo"
            ))
        } else if is_ssh && self.has_password {
            Some("has a password, and the lab needs a key or an agent".to_owned())
        } else {
            None
        }
    }

    /// ssh options that override the user's, by coming first. One timeout serves both for a slow
    /// login and for a silent host.
    fn own_options(&self) -> [String; 5] {
        let seconds = text(&self.settings["timeout"]).and_then(|seconds| seconds.parse().ok());
        let seconds = seconds.unwrap_or(MAX_SILENCE_S).clamp(1, MAX_SILENCE_S);
        [
            "BatchMode=yes".to_owned(),
            "ControlPath=none".to_owned(),
            format!("ConnectTimeout={seconds}"),
            "ServerAliveInterval=1".to_owned(),
            format!("ServerAliveCountMax={seconds}"),
        ]
    }

    /// The command that runs `words` on the host. Each is quoted, so the shell expands nothing.
    pub fn command(&self, words: &[&str]) -> Command {
        let user = self.become_user();
        let sudo = user.iter().flat_map(|user| ["sudo", "-n", "-u", user]);
        let words = sudo.chain(words.iter().copied());
        // Whatever the login has printed may lack its last newline.
        let line = format!("echo; exec {}", shlex::try_join(words).unwrap_or_default());
        let setting = |name| text(&self.settings[name]);
        if self.is_local() {
            let mut shell = Command::new("sh");
            shell.args(["-c", &line]);
            return shell;
        }
        let mut ssh = Command::new(setting("ssh_executable").unwrap_or("ssh".to_owned()));
        ssh.args(self.own_options().iter().flat_map(|option| ["-o", option]));
        if self.settings["host_key_checking"] == false {
            ssh.args(["-o", "StrictHostKeyChecking=no"]);
        }
        for (flag, name) in [
            ("-p", "port"),
            ("-l", "remote_user"),
            ("-i", "private_key_file"),
        ] {
            if let Some(value) = setting(name) {
                ssh.args([flag, &value]);
            }
        }
        for name in ["ssh_args", "ssh_common_args", "ssh_extra_args"] {
            let line = setting(name).unwrap_or_default();
            ssh.args(shlex::split(&line).unwrap_or_default());
        }
        ssh.args(["-T", "-o", "LogLevel=ERROR", "--"])
            .arg(text(&self.host).unwrap_or_default())
            .arg(line);
        ssh
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_paths_are_quoted() {
        let login = serde_json::json!({
            "connection": "ssh", "has_password": false, "host": "-oProxyCommand=x",
            "become": {"is_on": true, "method": "sudo", "user": "d e"},
            "settings": {"timeout": 20, "port": 22, "remote_user": "a b", "ssh_extra_args": "-o 'User c'"},
        });
        let command = serde_json::from_value::<Login>(login)
            .unwrap()
            .command(&["/a b/$(lab)", "node"]);
        let words: Vec<_> = command
            .get_args()
            .map(|word| word.to_str().unwrap())
            .collect();
        let (own, words) = words.split_at(10);
        assert!(own.contains(&"ServerAliveCountMax=20"));
        assert_eq!(words[..6], ["-p", "22", "-l", "a b", "-o", "User c"]);
        assert_eq!(
            words[9..],
            [
                "--",
                "-oProxyCommand=x",
                "echo; exec sudo -n -u 'd e' '/a b/$(lab)' node"
            ]
        );
    }
}
