//! Logins, the authorizer and superusers.

use super::Translation;
use super::listeners::Listeners;
use super::tls::TlsUse;

const MECHANISMS: &str = "sasl.enabled.mechanisms";
const STANDARD_AUTHORIZERS: [&str; 3] = [
    "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "kafka.security.authorizer.AclAuthorizer",
    "kafka.security.auth.SimpleAclAuthorizer",
];

impl<'a> Translation<'a> {
    pub(super) fn access(&mut self, listeners: &Listeners<'a>, tls: &TlsUse) {
        let has_logins = listeners.clients.iter().any(|it| it.protocol.sasl);
        let by_flag = self.reading.has("sasl") || self.reading.has("tls-client-ca");
        let authenticates = has_logins || tls.authenticates() || by_flag;
        self.mechanisms(listeners);
        self.authorizer(authenticates);
        self.superusers(authenticates);
    }

    fn mechanisms(&mut self, listeners: &Listeners<'a>) {
        let is_given = self.reading.has(MECHANISMS);
        let mut lines = Vec::new();
        for listener in listeners.clients.iter().filter(|it| it.protocol.sasl) {
            match listener.get(self.lines, MECHANISMS) {
                _ if is_given => {}
                Some(line) => lines.push(line),
                None => self.refuse(listener.line.mistake(
                    "has a SASL listener with Kafka's default mechanism, which is Kerberos",
                    format!("set {MECHANISMS} to SCRAM-SHA-512, SCRAM-SHA-256 or PLAIN"),
                )),
            }
        }
        if let Some(line) = self.shared(&lines) {
            self.reading.setting(MECHANISMS, &line.value, &line.origin);
        }
    }

    fn authorizer(&mut self, authenticates: bool) {
        match self.lines.get("authorizer.class.name") {
            Some(line) if !STANDARD_AUTHORIZERS.iter().any(|class| line.is(class)) => {
                self.refuse(line.mistake(
                    "names a Java class, which cannot be loaded",
                    "remove the line once its rules are ACLs; see docs/acls.md",
                ));
            }
            Some(line) if !authenticates => self.refuse(line.mistake(
                "turns on ACLs, which hold here only if a listener authenticates",
                "make a listener SASL_SSL, or remove the line to let anyone do anything",
            )),
            Some(line) => self.reading.note(
                &line.origin,
                "ACLs are on; Kafka's users and ACLs are not in this file, so a new cluster needs \
                 `ringwake user` and `ringwake acl`",
            ),
            None if authenticates => self.reading.note(
                &self.lines.origin,
                "it has no authorizer, but ACLs hold once a listener authenticates; \
                 allow.everyone.if.no.acl.found=true lets every user in",
            ),
            None => {}
        }
    }

    fn superusers(&mut self, authenticates: bool) {
        let Some(line) = self.lines.get("super.users") else {
            return;
        };
        let principals = line.value.split(';').map(str::trim);
        let users: Option<Vec<_>> = (principals.filter(|principal| !principal.is_empty()))
            .map(|principal| principal.split_once(':'))
            .map(|parts| parts.filter(|(kind, _)| kind.eq_ignore_ascii_case("User")))
            .map(|parts| parts.map(|(_, name)| name))
            .collect();
        match users {
            _ if !authenticates => self.pass_over(line, "no listener authenticates"),
            Some(users) => self.flag("superuser", &users, line),
            None => self.refuse(line.mistake(
                "has a principal that is not a user",
                "write each as User:NAME, with semicolons between",
            )),
        }
    }
}
