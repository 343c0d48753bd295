package main

func Example() {
	main()
	// Output:
	// 1000 guesses: map[401:5 429:995]
	// 30 logins by the owner: map[200:30]
}
