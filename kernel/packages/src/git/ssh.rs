//! Git over the system's `ssh`, so that the user's keys, agent and known hosts apply.

use std::io::{self, Read, Write};
use std::process::{Child, Command, Stdio};

use git2::Error;
use git2::transport::{Service, SmartSubtransport, SmartSubtransportStream};

pub struct SshTransport;

struct Connection(Child);

/// Returns the destination, port and path of `ssh://[user@]host[:port]/path` or `[user@]host:path`.
fn parse_ssh_url(url: &str) -> Option<(String, Option<u16>, &str)> {
    let find_ipv6_end = |text: &str| text.find(']').unwrap_or(0);
    let (authority, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_at(rest.find('/')?),
        None => {
            let colon = find_ipv6_end(url) + url[find_ipv6_end(url)..].find(':')?;
            (&url[..colon], &url[colon + 1..])
        }
    };
    let (destination, port) = match authority.rfind(':').filter(|colon| *colon > find_ipv6_end(authority)) {
        Some(colon) => (&authority[..colon], Some(authority[colon + 1..].parse().ok()?)),
        None => (authority, None),
    };
    let destination = destination.replace(['[', ']'], "");
    let path = if path.starts_with("/~") { &path[1..] } else { path };
    // Neither value may be interpreted as an option, or by a ProxyCommand's shell.
    let has_safe_characters = destination.chars().all(|c| c.is_alphanumeric() || "-._@:+".contains(c));
    let has_valid_parts = destination.split('@').chain([path]).all(|part| !part.is_empty() && !part.starts_with('-'));
    (has_safe_characters && has_valid_parts).then_some((destination, port, path))
}

impl SmartSubtransport for SshTransport {
    fn action(&self, url: &str, _: Service) -> Result<Box<dyn SmartSubtransportStream>, Error> {
        let (destination, port, path) =
            parse_ssh_url(url).ok_or_else(|| Error::from_str("this is not a valid ssh URL"))?;
        let child = Command::new("/bin/sh")
            .args(["-c", r#"eval "exec ${GIT_SSH_COMMAND:-ssh}"' "$@"'"#, "ssh"])
            .args(port.iter().flat_map(|port| ["-p".into(), port.to_string()]))
            .args([destination, format!("git-upload-pack '{}'", path.replace('\'', r"'\''"))])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn();
        Ok(Box::new(Connection(child.map_err(|error| Error::from_str(&format!("cannot run ssh: {error}")))?)))
    }

    fn close(&self) -> Result<(), Error> {
        Ok(())
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.stdout.as_mut().expect("piped").read(buffer)? {
            0 if !buffer.is_empty() => Err(io::Error::other(format!("ssh ended early ({})", self.0.wait()?))),
            count => Ok(count),
        }
    }
}

impl Write for Connection {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.0.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write(data)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_an_ssh_url_with_a_port() {
        assert_eq!(parse_ssh_url("ssh://me@host:2222/a/b"), Some(("me@host".into(), Some(2222), "/a/b")));
    }

    #[test]
    fn parses_scp_syntax() {
        assert_eq!(parse_ssh_url("git@host:a/b.git"), Some(("git@host".into(), None, "a/b.git")));
    }

    #[test]
    fn parses_ipv6_addresses() {
        assert_eq!(parse_ssh_url("ssh://[::1]:22/a"), Some(("::1".into(), Some(22), "/a")));
        assert_eq!(parse_ssh_url("me@[::1]:a"), Some(("me@::1".into(), None, "a")));
    }

    #[test]
    fn keeps_a_home_relative_path() {
        assert_eq!(parse_ssh_url("ssh://host/~me/a"), Some(("host".into(), None, "~me/a")));
    }

    #[test]
    fn rejects_options_shell_syntax_and_invalid_ports() {
        for url in ["ssh://-oX/a", "me@-oX:a", "host:-a", "ssh://$(id)/a", "ssh://host:99999/a", "ssh://host", "host:"]
        {
            assert_eq!(parse_ssh_url(url), None, "{url}");
        }
    }
}
