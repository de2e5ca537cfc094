// Tenure runs commands under ZooKeeper locks and elections, and shows and
// changes who holds them. See docs/command.md, or run "tenure help".
package main

import "github.com/tenure-go/tenure/internal/cli"

func main() { cli.Main() }
