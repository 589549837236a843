//! Setting and removing users' credentials.

use super::{Draft, MAX_NAME_BYTES, check_name, check_room};
use crate::controller::{Outcome, Reason, Refusal, Verdict};
use crate::metadata::{Record, ScramCredential, quoted};
use crate::protocol::ScramMechanism;
use crate::security::sasl::ITERATIONS;

pub(super) const MAX_USERS: usize = 20_000;
const MAX_SALT_BYTES: usize = 256;

impl Draft<'_> {
    pub(super) fn alter_user(
        &mut self,
        name: &str,
        set: &[ScramCredential],
        removed: &[ScramMechanism],
    ) -> Verdict {
        check_name(
            "a user's name",
            name,
            MAX_NAME_BYTES,
            Reason::UnacceptableCredential,
        )?;
        let named = set.iter().map(|it| it.mechanism);
        let mut named: Vec<_> = named.chain(removed.iter().copied()).collect();
        named.sort();
        if named.windows(2).any(|pair| pair[0] == pair[1]) {
            let message = "the request alters one credential of this user more than once";
            return Err(Reason::UserRepeated.because(message));
        }
        set.iter().try_for_each(check_credential)?;

        let users = &self.image.access().users;
        let mut credentials = users.get(name).cloned().unwrap_or_default();
        let has = |mechanism| credentials.iter().any(|it| it.mechanism == mechanism);
        if !removed.iter().copied().all(has) {
            let message = format!("{} has no credential of that mechanism", quoted(name));
            return Err(Reason::UnknownUser.because(message));
        }
        let is_new = credentials.is_empty();
        if is_new {
            check_room("users", users.len(), MAX_USERS)?;
        }
        credentials.retain(|it| !named.contains(&it.mechanism));
        credentials.extend_from_slice(set);
        credentials.sort_by_key(|it| it.mechanism);
        self.write(Record::User((name.to_owned(), credentials)));
        Ok(match is_new {
            true => Outcome::UserCreated,
            false => Outcome::Done,
        })
    }

    pub(super) fn create_first_user(&mut self, name: &str, set: &[ScramCredential]) -> Verdict {
        match self.image.access().users.contains_key(name) {
            true => Ok(Outcome::Done),
            false => self.alter_user(name, set, &[]),
        }
    }
}

fn check_credential(credential: &ScramCredential) -> Result<(), Refusal> {
    let message = if !ITERATIONS.contains(&credential.iterations) {
        let (least, most) = ITERATIONS.into_inner();
        format!("a credential must have {least} to {most} iterations")
    } else if !(1..=MAX_SALT_BYTES).contains(&credential.salt.len()) {
        format!("a salt must have 1 to {MAX_SALT_BYTES} bytes")
    } else {
        return Ok(());
    };
    Err(Reason::UnacceptableCredential.because(message))
}
