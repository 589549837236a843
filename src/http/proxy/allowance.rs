//! A limit on something that callers hold, with a share for each so that none can take it all.

use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use super::fault::{Code, Fault};
use crate::http::lock;

pub struct Allowance {
    /// What is counted, in the plural.
    what: &'static str,
    limit: usize,
    limit_each: usize,
    used: Mutex<Used>,
}

#[derive(Default)]
struct Used {
    total: usize,
    by_principal: HashMap<Arc<str>, usize>,
}

/// Counts against an allowance until it is dropped.
pub struct Charge {
    allowance: Arc<Allowance>,
    principal: Arc<str>,
    amount: usize,
}

impl Allowance {
    pub fn new(what: &'static str, limit: usize, limit_each: usize) -> Arc<Self> {
        Arc::new(Self {
            what,
            limit,
            limit_each,
            used: Mutex::default(),
        })
    }

    pub fn charge(self: &Arc<Self>, principal: &Arc<str>, amount: usize) -> Result<Charge, Fault> {
        let mut charge = self.open(principal);
        charge.raise_to(amount)?;
        Ok(charge)
    }

    /// A charge of nothing so far.
    pub fn open(self: &Arc<Self>, principal: &Arc<str>) -> Charge {
        Charge {
            allowance: self.clone(),
            principal: principal.clone(),
            amount: 0,
        }
    }
}

impl Charge {
    /// After a refusal, the charge is as it was.
    pub fn raise_to(&mut self, amount: usize) -> Result<(), Fault> {
        if amount <= self.amount {
            return Ok(());
        }
        let (allowance, more) = (&*self.allowance, amount - self.amount);
        let refuse = |holder: &str, limit| {
            let what = allowance.what;
            let message = format!("the proxy holds at most {limit} {what} for {holder}");
            Err(Fault::new(Code::TooMany, message + "; try again later"))
        };
        let mut used = lock(&allowance.used);
        let own = used.by_principal.get(&self.principal).unwrap_or(&0) + more;
        if own > allowance.limit_each {
            return refuse(&self.principal, allowance.limit_each);
        }
        if used.total + more > allowance.limit {
            return refuse("all users together", allowance.limit);
        }
        used.total += more;
        used.by_principal.insert(self.principal.clone(), own);
        self.amount = amount;
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if self.amount == 0 {
            return;
        }
        let mut used = lock(&self.allowance.used);
        used.total -= self.amount;
        let own = (used.by_principal.get_mut(&self.principal)).expect("this charge counts there");
        *own -= self.amount;
        if *own == 0 {
            used.by_principal.remove(&self.principal);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_user_at_its_limit_leaves_room_for_another_until_the_total_is_reached() {
        let allowance = Allowance::new("things", 10, 6);
        let (ann, bob) = ("User:ann".into(), "User:bob".into());
        let mut anns = allowance.charge(&ann, 4).unwrap();
        let refusal = anns.raise_to(7).unwrap_err().message;
        assert!(refusal.contains("6 things for User:ann"), "{refusal}");
        anns.raise_to(6).unwrap();

        let mut bobs = allowance.charge(&bob, 4).unwrap();
        let refusal = bobs.raise_to(5).unwrap_err().message;
        assert!(refusal.contains("10 things for all users"), "{refusal}");
        drop(anns);
        bobs.raise_to(6).unwrap();
        drop(bobs);
        let used = lock(&allowance.used);
        assert_eq!((used.total, used.by_principal.len()), (0, 0));
    }
}
