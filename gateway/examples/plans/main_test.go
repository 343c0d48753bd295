package main

func Example() {
	main()
	// Output:
	// key-ada: 5 served and 3 refused under "free-plan";q=5;w=60
	// key-grace: 8 served and 0 refused under "pro-plan";q=1000;w=60
	// made-up: 2 served and 6 refused under "strangers";q=2;w=60
}
