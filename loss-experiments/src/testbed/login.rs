//! Starts a program on a host as Ansible would log in to it, but with its input and output at hand.

use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use crate::lab::PATIENCE;

/// Whatever Ansible's `timeout` is, a lost host must show before the lab stops waiting for reports.
const MAX_SILENCE_S: u64 = PATIENCE.as_secs() * 3 / 4;

/// As the inventory and Ansible's configuration have it.
#[derive(Debug, Clone, Deserialize)]
pub(super) struct Login {
    connection: String,
    has_password: bool,
    r#become: Become,
    host: Value,
    /// Of Ansible's `ssh` plugin.
    settings: Value,
}

#[derive(Debug, Clone, Deserialize)]
struct Become {
    is_on: bool,
    method: String,
    user: Value,
}

/// A variable, which may have been written as a number. `None` if it is not set.
pub(super) fn text(value: &Value) -> Option<String> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty()),
        other => Some(other.to_string()),
    }
}

impl Login {
    pub fn is_local(&self) -> bool {
        self.connection.ends_with("local")
    }

    /// The user to become, if any.
    pub fn becomes(&self) -> Option<String> {
        self.r#become
            .is_on
            .then(|| text(&self.r#become.user).unwrap_or("root".to_owned()))
    }

    /// Why the lab cannot log in so, if it cannot.
    pub fn obstacle(&self) -> Option<String> {
        let is_ssh = ["ssh", "smart", "ansible.builtin.ssh"].contains(&&*self.connection);
        if !is_ssh && !self.is_local() {
            Some(format!(
                "has the connection {}, and the lab needs ssh or local",
                self.connection
            ))
        } else if self.r#become.is_on && !self.r#become.method.ends_with("sudo") {
            Some(format!(
                "has the become method {}, and the lab needs sudo",
                self.r#become.method
            ))
        } else {
            (is_ssh && self.has_password)
                .then(|| "has a password, and the lab needs a key or an agent".to_owned())
        }
    }

    /// They come first, and so win. ssh has one limit for a slow login and for a silent host.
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

    /// Each of `words` stays one word, whatever is in it.
    pub fn command(&self, words: &[&str]) -> Command {
        let user = self.becomes();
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
            ssh.args(
                setting(name)
                    .into_iter()
                    .flat_map(|value| [flag.to_owned(), value]),
            );
        }
        let more = ["ssh_args", "ssh_common_args", "ssh_extra_args"]
            .into_iter()
            .filter_map(setting);
        ssh.args(more.filter_map(|words| shlex::split(&words)).flatten());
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
    fn names_and_paths_stay_data() {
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
