package kerberos

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// maxIncludeDepth ends a file that includes itself.
const maxIncludeDepth = 32

// usedSections are the only ones that are parsed, so no mistake in another can stop us.
var usedSections = []string{"libdefaults", "realms", "domain_realm", "capaths"}

var (
	directive    = regexp.MustCompile(`^(include|includedir|module)\s+(.*)`)
	includedName = regexp.MustCompile(`^([\w-]+|[^.].*\.conf)$`)
	openingBrace = regexp.MustCompile(`^\{\s*([#;].*)?$`)
)

// A profile holds the settings of files in MIT's format for krb5.conf. The Kerberos library's
// own parser knows too little of that format, and refuses values that nobody needs.
type profile struct {
	settings []setting  // in the order of their precedence
	final    [][]string // the sections and blocks to which later files of the list may not add
	missing  []string   // the included files and folders that do not exist
}

type setting struct {
	block      []string // the section, and then each block around the setting
	tag, value string
	// overlooked is set ahead of a file's first header that starts its line. MIT's tools skip
	// that part, but Java reads it, and a file that is indented as a whole has no other.
	overlooked bool
}

// values returns the values of a tag. It forgives what MIT's tools do not: a tag in another
// case, and a comment or a star after the value.
func (p *profile) values(tag string, block ...string) (values []string) {
	for _, s := range p.settings {
		value := s.value
		comment := strings.IndexAny(value, "#;")
		if comment >= 0 {
			value = value[:comment]
		}
		value = strings.TrimRight(value, " \t*")
		if value != "" && strings.EqualFold(s.tag, tag) && slices.Equal(s.block, block) {
			values = append(values, value)
		}
	}
	return values
}

// first returns the value that counts, or "" if there is none.
func (p *profile) first(tag string, block ...string) string {
	return append(p.values(tag, block...), "")[0]
}

// literal is like first, but reads just what MIT's tools read.
func (p *profile) literal(tag string, block ...string) (value string, found bool) {
	for _, s := range p.settings {
		if !s.overlooked && s.tag == tag && slices.Equal(s.block, block) {
			return s.value, true
		}
	}
	return "", false
}

// add reads the next file or folder of a list. As in MIT's releases up to 1.21, what one
// marks as final binds only those after it.
func (p *profile) add(name string) error {
	var next profile
	err := next.read(name, 0)
	if err != nil {
		return err
	}
	for _, s := range next.settings {
		closes := func(block []string) bool { return slices.Equal(block, s.block[:min(len(block), len(s.block))]) }
		if !slices.ContainsFunc(p.final, closes) {
			p.settings = append(p.settings, s)
		}
	}
	p.final, p.missing = append(p.final, next.final...), append(p.missing, next.missing...)
	return nil
}

// read takes in a file, or the files of a folder.
func (p *profile) read(name string, depth int) error {
	what := fmt.Sprintf("the configuration %q", name)
	info, err := os.Stat(name)
	switch {
	case depth > maxIncludeDepth:
		return fmt.Errorf("%s includes itself", what)
	case err == nil && info.IsDir():
		return p.readFolder(name, depth)
	case err == nil && info.Mode()&fs.ModeCharDevice != 0: // such as /dev/null
		return nil
	}
	data, err := readFile(name, what)
	if err != nil {
		return err
	}
	file := parser{profile: p, overlooked: true}
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	for i, line := range strings.Split(lines, "\n") {
		words := directive.FindStringSubmatch(line)
		if words != nil && words[1] != "module" {
			err = p.include(words[2], depth+1)
			if err != nil {
				return err
			}
			continue
		}
		if words != nil && file.block == nil {
			return fmt.Errorf("%s names a module, which only MIT's library can load", what)
		}
		err = file.parse(line)
		if err != nil && !file.overlooked {
			return fmt.Errorf("%s, line %d: %w", what, i+1, err)
		}
	}
	return nil
}

func (p *profile) readFolder(name string, depth int) error {
	entries, err := os.ReadDir(name)
	if err != nil {
		return fmt.Errorf("cannot read the configuration: %w", err)
	}
	for _, entry := range entries {
		if entry.IsDir() || !includedName.MatchString(entry.Name()) {
			continue
		}
		err = p.include(filepath.Join(name, entry.Name()), depth)
		if err != nil {
			return err
		}
	}
	return nil
}

// include does without a file that is missing. A krb5.conf is often copied into a container
// with no copy of the folder that it includes.
func (p *profile) include(name string, depth int) error {
	err := p.read(name, depth)
	if errors.Is(err, fs.ErrNotExist) {
		p.missing = append(p.missing, name)
		return nil
	}
	if errors.Is(err, fs.ErrPermission) {
		// It must not look as if the file of the list were unreadable, since that one is skipped.
		return fmt.Errorf("the configuration includes %q, which we may not read", name)
	}
	return err
}

// A parser adds the lines of one file to a profile. Its errors quote no line, since a file of
// secrets may have been named by mistake.
type parser struct {
	profile    *profile
	block      []string // where we are; nil ahead of the first header
	bareTag    string   // of the line before, if that had no value and so may be followed by a brace
	overlooked bool
}

func (f *parser) parse(line string) error {
	bareTag := f.bareTag
	f.bareTag = ""
	f.overlooked = f.overlooked && !strings.HasPrefix(line, "[")
	line = strings.TrimLeft(line, " \t\v\f\ufeff")
	switch {
	case line == "" || line[0] == '#' || line[0] == ';':
	case line[0] == '[':
		return f.header(line[1:])
	case f.block == nil || !slices.Contains(usedSections, f.block[0]):
	case line[0] == '{' && bareTag != "":
		f.open(bareTag)
	case line[0] == '}':
		return f.close(line[1:])
	default:
		return f.relation(line)
	}
	return nil
}

func (f *parser) header(text string) error {
	name, rest, closed := strings.Cut(text, "]")
	switch {
	case !closed:
		return errors.New("a ] is missing")
	case len(f.block) > 1:
		return errors.New("a } is missing ahead of this section")
	}
	f.block = []string{name}
	f.markFinal(strings.HasPrefix(rest, "*"))
	return nil
}

func (f *parser) open(tag string) {
	name, _, final := strings.Cut(tag, "*")
	f.block = append(slices.Clip(f.block), name)
	f.markFinal(final)
}

func (f *parser) close(rest string) error {
	if len(f.block) == 1 {
		return errors.New("this } closes nothing")
	}
	f.markFinal(strings.HasPrefix(rest, "*"))
	f.block = f.block[:len(f.block)-1]
	return nil
}

func (f *parser) markFinal(final bool) {
	if final && !f.overlooked {
		f.profile.final = append(f.profile.final, f.block)
	}
}

func (f *parser) relation(line string) error {
	tag, value, found := strings.Cut(line, "=")
	tag, value = strings.TrimSpace(tag), strings.TrimSpace(value)
	switch {
	case !found || tag == "":
		return errors.New("want tag = value")
	case value == "":
		f.bareTag = tag
	case openingBrace.MatchString(value):
		f.open(tag)
	default:
		tag, _, _ = strings.Cut(tag, "*")
		f.profile.settings = append(f.profile.settings, setting{f.block, tag, unquote(value), f.overlooked})
	}
	return nil
}

// unquote reads a value that may start with a quote. It ends at the next one, or with the line.
func unquote(value string) string {
	if value[0] != '"' {
		return value
	}
	var text []byte
	for i := 1; i < len(value) && value[i] != '"'; i++ {
		c := value[i]
		if c == '\\' && i+1 < len(value) {
			i++
			c = value[i]
			control := strings.IndexByte("ntb", c)
			if control >= 0 {
				c = "\n\t\b"[control]
			}
		}
		text = append(text, c)
	}
	return string(text)
}
