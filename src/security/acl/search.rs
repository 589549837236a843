//! Finds ACLs by their place in the order, which is that of [`Acl`]'s fields.

use imbl::OrdSet;
use smallvec::SmallVec;

use super::WILDCARD;
use crate::protocol::{Acl, PatternType, ResourceType};

pub type Pattern<'a> = (PatternType, &'a str);

/// Over the ACLs of one type of resource.
pub struct Search<'a> {
    acls: &'a OrdSet<Acl>,
    /// The least ACL that has the pattern and principal being looked for.
    probe: Acl,
}

impl<'a> Search<'a> {
    pub fn new(acls: &'a OrdSet<Acl>, resource_type: ResourceType) -> Self {
        let probe = Acl::least(resource_type, PatternType::Literal, String::new());
        Self { acls, probe }
    }

    pub fn all(mut self) -> impl Iterator<Item = &'a Acl> {
        self.aim((PatternType::Literal, ""), "");
        let resource_type = self.probe.resource_type;
        (self.acls.range(self.probe..)).take_while(move |acl| acl.resource_type == resource_type)
    }

    /// The patterns that some ACL has and that `name` matches.
    pub fn patterns_over(&mut self, name: &str) -> SmallVec<[Pattern<'a>; 4]> {
        let mut patterns = SmallVec::new();
        for literal in [name, WILDCARD] {
            let found = self.last_up_to((PatternType::Literal, literal));
            patterns.extend(found.filter(|it| it.1 == literal));
        }
        // Any prefix of `rest` that is still to be found is also one of the last name before it.
        let mut rest = name;
        while let Some(pattern @ (_, found)) = self.last_up_to((PatternType::Prefixed, rest)) {
            let mut shared = (found.bytes().zip(rest.bytes()))
                .take_while(|(ours, theirs)| ours == theirs)
                .count();
            if shared == found.len() {
                patterns.push(pattern);
                let Some(shorter) = shared.checked_sub(1) else {
                    break;
                };
                shared = shorter;
            }
            rest = &rest[..rest.floor_char_boundary(shared)];
        }
        patterns
    }

    /// The ACLs that have this pattern and principal.
    pub fn of(&mut self, pattern: Pattern<'_>, principal: &str) -> impl Iterator<Item = &'a Acl> {
        self.aim(pattern, principal);
        let probe = &self.probe;
        let following = self.acls.range::<_, Acl>(probe..);
        following.take_while(move |acl| {
            self::pattern(acl) == self::pattern(probe)
                && (acl.resource_type, &acl.principal) == (probe.resource_type, &probe.principal)
        })
    }

    /// Of the patterns of this type, the last whose name does not come after this one's.
    fn last_up_to(&mut self, limit: Pattern<'_>) -> Option<Pattern<'a>> {
        self.aim(limit, "");
        // The very next name, so that all ACLs of this one come before the probe.
        self.probe.name.push('\0');
        let found = self.acls.range::<_, Acl>(..&self.probe).next_back()?;
        (found.resource_type == self.probe.resource_type && found.pattern_type == limit.0)
            .then(|| pattern(found))
    }

    fn aim(&mut self, (pattern_type, name): Pattern<'_>, principal: &str) {
        self.probe.pattern_type = pattern_type;
        name.clone_into(&mut self.probe.name);
        principal.clone_into(&mut self.probe.principal);
    }
}

fn pattern(acl: &Acl) -> Pattern<'_> {
    (acl.pattern_type, &acl.name)
}
