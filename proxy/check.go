package proxy

import "slices"

// CheckSite returns what Compile would refuse in a site, apart from its pools
// and password files. It reads no file.
func CheckSite(site Site) error {
	site.BasicAuth, site.Routes = nil, slices.Clone(site.Routes)
	for i := range site.Routes {
		site.Routes[i].BasicAuth = nil
	}
	_, err := newTable(Settings{Sites: []Site{site}})
	return err
}
