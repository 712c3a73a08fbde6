package nginx

// scope is a block, with what it inherits. nginx inherits by name: a block that
// has any directive of a name gets none of that name from outside.
type scope struct {
	parent     *scope
	directives []*directive
	own        map[string][]*directive
	// rules are the allow and deny directives, in order.
	rules []*directive
	// inheritable counts the arguments that each route inside may have to look at.
	inheritable int
	// denied is set if access control was lost here or further out.
	denied bool
}

func (s *scope) enter(directives []*directive) *scope {
	inner := &scope{parent: s, directives: directives, own: map[string][]*directive{}, denied: s != nil && s.denied}
	for _, d := range directives {
		inner.own[d.name] = append(inner.own[d.name], d)
		inner.denied = inner.denied || d.guard
		if d.name == "allow" || d.name == "deny" {
			inner.rules = append(inner.rules, d)
		}
		if convertible[d.name].contexts == inherited {
			inner.inheritable += len(d.args) + len(d.block)
		}
	}
	return inner
}

// nearest returns the innermost scope that has one of names, or an empty one.
func (s *scope) nearest(names ...string) *scope {
	for ; s != nil; s = s.parent {
		for _, name := range names {
			if s.own[name] != nil {
				return s
			}
		}
	}
	return &scope{}
}

// peek returns the directives of a name that apply, and leaves them unjudged.
func (s *scope) peek(name string) []*directive { return s.nearest(name).own[name] }

// all returns the directives of a name that apply, as converted.
func (s *scope) all(name string) []*directive {
	directives := s.peek(name)
	for _, d := range directives {
		d.judge(Converted, "")
	}
	return directives
}

// one is all for a directive that is given once. It returns nil for none.
func (s *scope) one(name string) *directive { return last(s.all(name)) }

// local is one for a directive that is not inherited.
func (s *scope) local(name string) *directive {
	if s.own[name] == nil {
		return nil
	}
	return s.one(name)
}

// on reports the state of a switch.
func (s *scope) on(name string, otherwise bool) bool {
	if d := s.one(name); d != nil {
		return d.arg(0) != "off"
	}
	return otherwise
}

func last(directives []*directive) *directive {
	if len(directives) == 0 {
		return nil
	}
	return directives[len(directives)-1]
}
